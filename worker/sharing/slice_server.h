#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <stop_token>
#include <thread>
#include <variant>

#include "model/shard_cache/skeleton.h"
#include "transport/rendezvous.h"
#include "worker/sharing/slice_client.h"

namespace ringlet::worker {

// Answers members' requests for slices of the model, on threads of its own.
class SliceServer {
 public:
  static constexpr size_t kMostCallers = 256;

  // Returns the checkpoint, once its files are known to be the coordinator's. It is not called
  // until somebody asks, and what it throws is passed on to them.
  using Open = std::function<model::Checkpoint(const std::stop_token&)>;
  // From this node's own files, or relayed from the neighbour that is nearer to some.
  using Source = std::variant<Open, transport::Wiring::Peer>;

  SliceServer(transport::Listeners listeners, const transport::TlsMembership& membership,
              Source source);
  ~SliceServer();

 private:
  struct Offer {
    model::Checkpoint checkpoint;
    model::Skeleton skeleton;
  };

  void Listen();
  void Attend(Descriptor socket);
  const Offer& AwaitOffer(const std::function<void()>& on_wait);
  static void ReadPiece(const Offer& offer, const model::Slice& piece, model::PartReader& reader,
                        std::vector<std::byte>& content);

  transport::Listeners listeners_;
  transport::TlsMembership membership_;
  transport::AbortSignal closing_;
  std::stop_source stop_;
  Open open_;
  std::optional<SliceClient> upstream_;
  std::once_flag opened_;
  std::shared_future<Offer> offer_;
  std::list<std::future<void>> callers_;  // Only the listening thread touches it.
  std::jthread thread_;
};

}  // namespace ringlet::worker
