#include "worker/sharing/slice_client.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "core/os/socket.h"

namespace ringlet::worker {
namespace {

constexpr int kFetchAttempts = 3;
constexpr auto kPauseBetweenFetches = std::chrono::milliseconds(500);

}  // namespace

std::unique_ptr<transport::TlsStream> SliceClient::TakeStream() {
  std::unique_lock lock(mutex_);
  // The other end hangs up on those.
  std::erase_if(idle_,
                [](const auto& idle) { return Clock::now() - idle.first > kSlicePatience / 2; });
  if (!idle_.empty()) {
    std::unique_ptr<transport::TlsStream> stream = std::move(idle_.back().second);
    idle_.pop_back();
    return stream;
  }
  const Address& door = neighbour_.doors.at(dialled_++ % neighbour_.doors.size());
  lock.unlock();
  return std::make_unique<transport::TlsStream>(DialTcp(door), transport::TlsStream::Role::kCaller,
                                                membership_, abort_, kSlicePatience);
}

SliceReply SliceClient::Exchange(const model::Slice& request, const Room& room,
                                 std::string& refusal, const std::function<void()>& on_wait) {
  std::unique_ptr<transport::TlsStream> stream = TakeStream();
  stream->Write(BytesOfFrame(request));
  SliceReply reply;
  for (stream->Read(BytesOfFrame(reply)); reply.kind == SliceReply::Kind::kNotYet;
       stream->Read(BytesOfFrame(reply)))
    on_wait();
  if (reply.bytes < 0 || reply.bytes > SliceReply::kMostBytes)
    throw Error("its reply is malformed");
  if (reply.kind == SliceReply::Kind::kContent) {
    stream->Read(room(reply.bytes));
  } else {
    refusal.resize(reply.bytes);
    stream->Read(std::as_writable_bytes(std::span(refusal)));
  }
  const std::lock_guard lock(mutex_);
  idle_.emplace_back(Clock::now(), std::move(stream));
  return reply;
}

SliceReply SliceClient::Ask(const model::Slice& request, std::vector<std::byte>& content,
                            const std::function<void()>& on_wait) {
  std::string refusal;
  const auto room = [&](int64_t bytes) {
    content.resize(bytes);
    return std::span(content);
  };
  const SliceReply reply = Exchange(request, room, refusal, on_wait);
  if (reply.kind != SliceReply::Kind::kContent) throw Error("{:.2000}", refusal);
  return reply;
}

std::string SliceClient::FetchChecked(const model::Slice& request, const Room& room) {
  for (int attempt = 1;; ++attempt) {
    std::string cause;
    try {
      std::span<std::byte> content;
      const SliceReply reply =
          Exchange(request, [&](int64_t bytes) { return content = room(bytes); }, cause, [] {});
      if (reply.kind == SliceReply::Kind::kContent) {
        std::string digest = request.DigestOf(content);
        if (std::ranges::equal(digest, reply.digest)) return digest;
        cause = "a piece did not match its digest. Check the nodes' memory";
      }
    } catch (const Error& error) {
      cause = error.what();
    }
    abort_.Check();
    if (cause.ends_with('.')) cause.pop_back();
    const std::string failure =
        fmt::format("Cannot get weights from {}: {:.2000}.", neighbour(), cause);
    if (attempt == kFetchAttempts) throw Error("{} What has come is kept.", failure);
    LogWarning("{} Trying again.", failure);
    {
      const std::lock_guard lock(mutex_);
      idle_.clear();
    }
    std::array<pollfd, 1> only_abort{};
    abort_.Sleep(only_abort, Clock::now() + kPauseBetweenFetches);
  }
}

std::string SliceClient::Fetch(const model::Slice& piece, std::span<std::byte> into) {
  return FetchChecked(piece, [&](int64_t bytes) {
    if (bytes != std::ssize(into)) throw Error("its reply has another length");
    return into;
  });
}

std::string SliceClient::FetchSkeleton() {
  std::string json;
  FetchChecked(kSkeletonRequest, [&](int64_t bytes) {
    json.resize(bytes);
    return std::as_writable_bytes(std::span(json));
  });
  return json;
}

}  // namespace ringlet::worker
