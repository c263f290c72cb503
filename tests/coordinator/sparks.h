#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "core/units.h"
#include "transport/fabric.h"

namespace ringlet::coordinator {

// A model of cabled DGX Sparks, named spark0, spark1 and so on. Each has two sockets of two
// functions: its port 2 s + f is function f of socket s.
class Sparks {
 public:
  struct Socket {
    int node;
    int socket;
  };

  explicit Sparks(int count) {
    for (int i = 0; i < count; ++i) {
      const std::string name = fmt::format("spark{}", i);
      transport::Node& node = nodes.emplace_back(transport::Node{
          .name = name,
          .host_id = name,
          .version = "1.0",
          .kernel = "6.11",
          .local_name = name,
          .management = {"enP7s7", fmt::format("192.168.1.{}", 10 + i), 24, true, 1500, 7000},
          .available_memory_bytes = 110 * kGiB});
      for (int port = 0; port < 4; ++port) {
        const std::string stem = fmt::format("{}p1s0f{}", port % 2 == 0 ? "" : "P2", port / 2);
        node.ports.push_back({.interface = fmt::format("en{}np{}", stem, port / 2),
                              .mtu = 9000,
                              .device = "roce" + stem,
                              .bits_per_second = 200e9,
                              .firmware = "28.45"});
      }
    }
  }

  // Socket 0 of each node goes to socket 1 of the next.
  static Sparks Ring(int count) {
    Sparks sparks(count);
    for (int i = 0; i < count; ++i) sparks.Plug({{i, 0}, {(i + 1) % count, 1}});
    return sparks;
  }

  // A cable, or a switch if there are more than two ends. Function f of the n-th is 10.n.f.0/24.
  void Plug(const std::vector<Socket>& ends) {
    for (int end = 0; end < std::ssize(ends); ++end) {
      for (const int function : {0, 1}) {
        transport::Node& node = nodes[ends[end].node];
        transport::Port& port = node.ports[2 * ends[end].socket + function];
        port.address = fmt::format("10.{}.{}.{}", cables_, function, end + 1);
        port.prefix_length = 24;
        port.up = true;
        port.tcp_port = 7001;
        port.gid_index = 3;
        port.first_free_gid_index = 4;
        wires_[{node.name, port.interface}] = 2 * cables_ + function;
      }
    }
    ++cables_;
  }

  // What an interface is plugged into. The management network is -1.
  int WireOf(const std::string& node, const std::string& interface) const {
    const auto found = wires_.find({node, interface});
    return found == wires_.end() ? -1 : found->second;
  }

  // One end's answer to a probe order.
  transport::Measurement Measure(const transport::Wiring& wiring) const {
    const transport::Wiring::Peer& peer = wiring.peers.at(0);
    const auto host = [](const std::string& name) { return name.substr(0, name.find('#')); };
    const int wire = WireOf(host(wiring.name), peer.rails.at(0).interface);
    const bool reaches =
        wire < 0 ||
        std::any_of(
            wires_.begin(), wires_.end(),
            [&](const auto& w) { return w.first.first == host(peer.name) && w.second == wire; });
    transport::Measurement measured{reaches ? "" : "It timed out.", 2e-6, 13e9};
    if (fault) fault(peer.transport, wire, measured);
    return measured;
  }

  std::vector<transport::Node> nodes;  // In the order of joining.
  std::function<void(transport::Transport, int wire, transport::Measurement&)> fault;

 private:
  int cables_ = 0;
  std::map<std::pair<std::string, std::string>, int> wires_;
};

}  // namespace ringlet::coordinator
