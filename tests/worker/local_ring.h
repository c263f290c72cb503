#pragma once

#include <deque>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "worker/collective/ring.h"

namespace ringlet::worker {

// The ranks of a graph, wired over loopback. A test may alter the wirings before it runs them.
struct LocalRanks {
  LocalRanks(const transport::LinkGraph& graph, transport::Transport transport)
      : arenas(graph.ranks()) {
    for (int rank = 0; rank < graph.ranks(); ++rank) listeners.emplace_back("127.0.0.1");
    for (int rank = 0; rank < graph.ranks(); ++rank) {
      transport::Wiring& wiring =
          wirings.emplace_back(transport::Wiring{Rank{rank}, "It", graph, 1});
      for (const Rank peer : graph.Neighbours(wiring.self)) {
        wiring.peers.push_back({peer, "rank " + std::to_string(Index(peer)), transport,
                                rank > Index(peer), listeners[Index(peer)].endpoint()});
      }
    }
  }

  Ring Join(int rank, kernels::Backend& backend, const Ring::Options& options = {}) {
    return {backend, wirings[rank], listeners[rank], arenas[rank], options, abort};
  }

  // Runs `body` on a thread for each rank, and returns what they threw. An exception ends the other
  // ranks' waits.
  [[nodiscard]] std::string Run(const std::function<void(int rank)>& body) {
    std::vector<std::string> errors(wirings.size());
    std::vector<std::jthread> threads(wirings.size());
    for (int rank = 0; rank < std::ssize(wirings); ++rank) {
      threads[rank] = std::jthread([&, rank] {
        try {
          body(rank);
        } catch (const std::exception& error) {
          errors[rank] = "Rank " + std::to_string(rank) + ": " + error.what() + "\n";
          abort.Raise();
        }
      });
    }
    threads.clear();
    std::string all;
    for (const std::string& error : errors) all += error;
    return all;
  }

  std::deque<transport::Listeners> listeners;
  std::vector<transport::RegisteredArena> arenas;
  std::vector<transport::Wiring> wirings;
  transport::AbortSignal abort;
};

using MakeBackend = std::function<std::unique_ptr<kernels::Backend>()>;

// Runs `body` once for each rank, on threads joined by shared memory and an F32 wire. An exception
// fails the test.
inline void OnLocalRing(int ranks, const MakeBackend& make_backend,
                        const std::function<void(kernels::Backend&, Collective&)>& body) {
  LocalRanks local(transport::LinkGraph::Mesh(ranks), transport::Transport::kShm);
  const std::string errors = local.Run([&](int rank) {
    const std::unique_ptr<kernels::Backend> backend = make_backend();
    Ring ring = local.Join(rank, *backend, {.float_wire = transport::Wire::kF32});
    body(*backend, ring);
  });
  EXPECT_EQ(errors, "");
}

}  // namespace ringlet::worker
