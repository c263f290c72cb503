#include "transport/tcp_link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "transport/socket_result.h"

namespace ringlet::transport {
namespace {

// A frame is a Write, little-endian, and then its bytes.
constexpr int64_t kHeaderBytes = sizeof(Write);
constexpr uint64_t kCredits = 16;

// The pieces of memory for one system call.
class Pieces {
 public:
  // The first `skip` bytes of all that is added are left out.
  explicit Pieces(int64_t skip) : skip_(skip) {}

  void Add(void* start, int64_t bytes) {
    const int64_t skipped = std::min(skip_, bytes);
    skip_ -= skipped;
    if (skipped == bytes) return;
    pieces_[count_++] = {static_cast<std::byte*>(start) + skipped,
                         static_cast<size_t>(bytes - skipped)};
  }
  msghdr Message() { return {.msg_iov = pieces_.data(), .msg_iovlen = count_}; }

 private:
  int64_t skip_;
  std::array<iovec, 2 * kCredits> pieces_;
  size_t count_ = 0;
};

class TcpLink final : public Link {
 public:
  TcpLink(Descriptor socket, Arena own) : socket_(std::move(socket)), own_(own) {
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    // BBR, where it is the default, would pace our bursts. Reno is always there and never does.
    constexpr std::string_view kUnpaced = "reno";
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  }

  std::string_view transport() const override { return "tcp"; }

  bool TryPost(const Write& write) override {
    if (posted_ - sent_ == kCredits) return false;
    const bool idle = drained();
    queue_[posted_++ % kCredits] = write;
    if (idle) Send();
    return true;
  }

  bool Progress() override {
    const bool sent = Send();
    return Receive() || sent;
  }

  bool drained() const override { return sent_ == posted_; }

  pollfd wake_condition() const override {
    return {socket_.get(), static_cast<int16_t>(drained() ? POLLIN : POLLIN | POLLOUT), 0};
  }

  const std::optional<std::string>& failure() const override { return failure_; }

 private:
  bool Send() {
    if (drained() || failure_) return false;
    Pieces pieces(sent_bytes_);
    for (uint64_t i = sent_; i != posted_; ++i) {
      Write& write = queue_[i % kCredits];
      pieces.Add(&write, kHeaderBytes);
      pieces.Add(own_.At(write.from), write.bytes);
    }
    const msghdr message = pieces.Message();
    const int64_t count =
        BytesMoved(sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL), failure_);
    sent_bytes_ += count;
    while (!drained() && sent_bytes_ >= kHeaderBytes + queue_[sent_ % kCredits].bytes) {
      sent_bytes_ -= kHeaderBytes + queue_[sent_++ % kCredits].bytes;
    }
    return count > 0;
  }

  // A decode's frame takes one system call, through a small buffer. The bulk of a long one goes
  // straight to its slot.
  bool Receive() {
    if (failure_) return false;
    const bool direct = Missing().size() >= buffer_.size();
    const std::span<std::byte> into = direct ? Missing() : buffer_;
    const int64_t count =
        BytesMoved(recv(socket_.get(), into.data(), into.size(), MSG_DONTWAIT), failure_);
    for (std::span<std::byte> rest = into.first(count); !rest.empty() && !failure_;) {
      const size_t taken = std::min(rest.size(), Missing().size());
      if (!direct) std::memcpy(Missing().data(), rest.data(), taken);
      rest = rest.subspan(taken);
      Received(static_cast<int64_t>(taken));
    }
    return count > 0;
  }

  // What has yet to arrive of the current header or, once that is whole, of its bytes.
  std::span<std::byte> Missing() {
    if (received_bytes_ < kHeaderBytes) {
      return std::as_writable_bytes(std::span(&arriving_, 1)).subspan(received_bytes_);
    }
    return std::span(own_.At(arriving_.to), arriving_.bytes)
        .subspan(received_bytes_ - kHeaderBytes);
  }

  void Received(int64_t bytes) {
    received_bytes_ += bytes;
    if (received_bytes_ < kHeaderBytes) return;
    if (!arriving_.FitsArena()) {
      failure_ = "it sent a frame that lies outside the arena";
    } else if (received_bytes_ == kHeaderBytes + arriving_.bytes) {
      own_.Raise(arriving_.flag, arriving_.sequence);
      received_bytes_ = 0;
    }
  }

  Descriptor socket_;
  Arena own_;
  std::optional<std::string> failure_;

  std::array<Write, kCredits> queue_;
  uint64_t posted_ = 0;
  uint64_t sent_ = 0;
  int64_t sent_bytes_ = 0;  // Of the first unsent frame.

  Write arriving_;
  int64_t received_bytes_ = 0;  // Of its frame.
  std::array<std::byte, 32 * kKiB> buffer_;
};

}  // namespace

std::unique_ptr<Link> MakeTcpLink(Descriptor socket, Arena own) {
  return std::make_unique<TcpLink>(std::move(socket), own);
}

}  // namespace ringlet::transport
