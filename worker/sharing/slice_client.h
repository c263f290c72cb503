#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "transport/tls_stream.h"
#include "transport/wiring.h"
#include "worker/sharing/slice_protocol.h"

namespace ringlet::worker {

// Asks one neighbour for slices. Any thread may use it: each call has a connection to itself, and
// those take the cables in turn.
class SliceClient {
 public:
  SliceClient(transport::Wiring::Peer neighbour, transport::TlsMembership membership,
              const transport::AbortSignal& abort)
      : neighbour_(std::move(neighbour)), membership_(std::move(membership)), abort_(abort) {}

  const std::string& neighbour() const { return neighbour_.name; }

  // One try, with nothing checked. `on_wait` is called for each SliceReply::Kind::kNotYet.
  SliceReply Ask(const model::Slice& request, std::vector<std::byte>& content,
                 const std::function<void()>& on_wait);

  // These try a few times, and throw Error unless the bytes match their digest.
  std::string Fetch(const model::Slice& piece, std::span<std::byte> into);
  std::string FetchSkeleton();

 private:
  // `room` says where that many bytes of content go.
  using Room = std::function<std::span<std::byte>(int64_t bytes)>;

  SliceReply Exchange(const model::Slice& request, const Room& room, std::string& refusal,
                      const std::function<void()>& on_wait);
  std::string FetchChecked(const model::Slice& request, const Room& room);
  std::unique_ptr<transport::TlsStream> TakeStream();

  transport::Wiring::Peer neighbour_;
  transport::TlsMembership membership_;
  const transport::AbortSignal& abort_;
  std::mutex mutex_;
  std::vector<std::pair<TimePoint, std::unique_ptr<transport::TlsStream>>> idle_;  // Since when.
  size_t dialled_ = 0;
};

}  // namespace ringlet::worker
