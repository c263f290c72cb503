#include "model/hub/transfer.h"

#include <algorithm>
#include <exception>
#include <thread>
#include <vector>

#include "core/units.h"
#include "model/hub/reorder_buffer.h"

namespace ringlet::model::hub {
namespace {

constexpr int64_t kSlotsPerConnection = 2;  // So that one slow range does not idle the others.
constexpr Duration kReportInterval{100};

// Shorter than the longest if that gives every connection a part.
int64_t RangeBytes(const Settings& settings, int64_t remaining) {
  return std::min(std::max(DivideUp(remaining, settings.connections), kMiB), settings.range_bytes);
}

// Reads the rest of a file on a thread for each connection. The first failure stops them all.
class ParallelRead {
 public:
  ParallelRead(const Repository& pattern, const RemoteFile& file, SignedUrl& url, int64_t begin,
               const Receiver& receiver)
      : pattern_(pattern),
        file_(file),
        url_(url),
        receiver_(receiver),
        whole_{begin, file.size},
        range_bytes_(RangeBytes(pattern.settings(), whole_.size())),
        buffer_(whole_, range_bytes_, kSlotsPerConnection * pattern.settings().connections) {}
  ParallelRead(const ParallelRead&) = delete;
  ParallelRead& operator=(const ParallelRead&) = delete;
  ~ParallelRead() { stop_.request_stop(); }

  // Returns the position that the sink has reached: the end, unless a server ignored a range.
  int64_t Run() {
    const std::stop_callback forward(pattern_.stop(), [this] { stop_.request_stop(); });
    threads_.resize(
        std::min<int64_t>(pattern_.settings().connections, DivideUp(whole_.size(), range_bytes_)));
    for (std::jthread& thread : threads_) thread = std::jthread([this] { TakeRanges(); });
    int64_t position = whole_.begin;
    while (position < whole_.end) {
      const int64_t count = buffer_.Drain(receiver_.sink, kReportInterval, stop_.get_token());
      if (count == 0 && stop_.stop_requested()) break;
      position += count;
      receiver_.report(whole_.begin + buffer_.received());
    }
    stop_.request_stop();  // A connection that broke after its last byte may be waiting to retry.
    threads_.clear();
    if (failure_) std::rethrow_exception(failure_);
    ThrowIfStopped(pattern_.stop());
    return position;
  }

 private:
  void TakeRanges() {
    try {
      Repository repository(pattern_, stop_.get_token());
      while (const std::optional<ByteRange> range = buffer_.Claim(stop_.get_token())) {
        const auto append = [&](std::string_view piece) { buffer_.Append(*range, piece); };
        repository.Read(file_, url_, *range, IfIgnored::kThrow, append, receiver_.warn);
      }
    } catch (const RangeIgnored&) {
      stop_.request_stop();
    } catch (...) {
      if (stop_.request_stop()) failure_ = std::current_exception();
    }
  }

  const Repository& pattern_;
  const RemoteFile& file_;
  SignedUrl& url_;
  const Receiver& receiver_;
  const ByteRange whole_;
  const int64_t range_bytes_;
  ReorderBuffer buffer_;
  std::stop_source stop_;
  std::exception_ptr failure_;         // Written only by the thread that requests the stop.
  std::vector<std::jthread> threads_;  // Last, so that they end before the rest is destroyed.
};

}  // namespace

void TransferFile(Repository& repository, const RemoteFile& file, int64_t begin,
                  const Receiver& receiver) {
  SignedUrl url(file.location);
  int64_t position = begin;
  const auto next_range = [&] {
    const int64_t bytes = RangeBytes(repository.settings(), file.size - position);
    return ByteRange{position, std::min(position + bytes, file.size)};
  };
  const auto take = [&](std::string_view piece) {
    receiver.sink(piece);
    position += std::ssize(piece);
    receiver.report(position);
  };
  while (position < file.size) {
    if (next_range().end < file.size) {
      position = ParallelRead(repository, file, url, position, receiver).Run();
    }
    // A server that ignores ranges sends all the rest here. One that did so once gets a new chance.
    repository.Read(file, url, next_range(), IfIgnored::kTakeTheRest, take, receiver.warn);
  }
}

}  // namespace ringlet::model::hub
