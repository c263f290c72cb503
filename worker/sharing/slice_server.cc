#include "worker/sharing/slice_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/os/host.h"

namespace ringlet::worker {
namespace {

constexpr auto kTimeToProveMembership = std::chrono::seconds(5);

void CopyText(std::string_view text, std::vector<std::byte>& content) {
  const auto bytes = std::as_bytes(std::span(text));
  content.assign(bytes.begin(), bytes.end());
}

}  // namespace

SliceServer::SliceServer(transport::Listeners listeners, const transport::TlsMembership& membership,
                         Source source)
    : listeners_(std::move(listeners)), membership_(membership) {
  if (auto* neighbour = std::get_if<transport::Wiring::Peer>(&source)) {
    upstream_.emplace(std::move(*neighbour), membership, closing_);
  } else {
    open_ = std::get<Open>(std::move(source));
  }
  thread_ = std::jthread([this] { Listen(); });
}

SliceServer::~SliceServer() {
  stop_.request_stop();
  closing_.Raise();
}

void SliceServer::Listen() try {
  const std::span sockets = std::span(listeners_.sockets()).subspan(1);
  std::vector<pollfd> conditions(1);
  for (const Descriptor& socket : sockets) conditions.push_back({socket.get(), POLLIN, 0});
  for (;;) {
    closing_.Sleep(conditions, Clock::now() + kSlicePatience);
    callers_.remove_if([](const std::future<void>& caller) {
      return caller.wait_for(Duration{}) == std::future_status::ready;
    });
    for (size_t i = 0; i < sockets.size(); ++i) {
      if (conditions[i + 1].revents == 0) continue;
      Descriptor socket(accept4(sockets[i].get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      // Most likely out of descriptors, which trying at once would not mend.
      if (!socket) std::this_thread::sleep_for(std::chrono::milliseconds(100));
      if (!socket || callers_.size() == kMostCallers) continue;
      callers_.push_back(
          std::async(std::launch::async, &SliceServer::Attend, this, std::move(socket)));
    }
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is closing.
}

// A failure of the connection ends it, and is the caller's to report.
void SliceServer::Attend(Descriptor socket) {
  transport::TlsStream stream(std::move(socket), transport::TlsStream::Role::kListener, membership_,
                              closing_, kTimeToProveMembership);
  stream.set_patience(kSlicePatience);
  const auto keep_alive = [&] {
    const SliceReply not_yet{SliceReply::Kind::kNotYet};
    stream.Write(BytesOfFrame(not_yet));
  };
  std::optional<model::PartReader> reader;
  std::vector<std::byte> content;
  for (model::Slice request;;) {
    stream.Read(BytesOfFrame(request));
    SliceReply reply;
    try {
      if (upstream_) {
        reply = upstream_->Ask(request, content, keep_alive);
      } else {
        const Offer& offer = AwaitOffer(keep_alive);
        if (!reader) reader.emplace(offer.checkpoint.NewReader());
        ReadPiece(offer, request, *reader, content);
        request.DigestOf(content).copy(reply.digest.data(), reply.digest.size());
      }
    } catch (const std::exception& error) {
      reply = {SliceReply::Kind::kRefusal};
      CopyText(upstream_ ? fmt::format("it asked {}: {}", upstream_->neighbour(), error.what())
                         : error.what(),
               content);
    }
    reply.bytes = std::ssize(content);
    stream.Write(BytesOfFrame(std::as_const(reply)), content);
  }
}

const SliceServer::Offer& SliceServer::AwaitOffer(const std::function<void()>& on_wait) {
  std::call_once(opened_, [this] {
    offer_ = std::async(std::launch::async, [this] {
      Offer offer{open_(stop_.get_token())};
      offer.skeleton = model::Skeleton::Of(offer.checkpoint);
      return offer;
    });
  });
  const std::shared_future<Offer> offer = offer_;
  while (offer.wait_for(kSliceKeepAlivePeriod) != std::future_status::ready) on_wait();
  return offer.get();
}

void SliceServer::ReadPiece(const Offer& offer, const model::Slice& piece,
                            model::PartReader& reader, std::vector<std::byte>& content) {
  if (piece == kSkeletonRequest) return CopyText(offer.skeleton.ToJson(), content);
  const std::vector<model::Skeleton::File>& files = offer.skeleton.files;
  // Of a file whose digest has not been checked, only the header is needed.
  const auto limit = [](const auto& file) {
    return file.checked_as < 0 ? file.header_end : file.size;
  };
  if (piece.file < 0 || piece.file >= std::ssize(files) ||
      !piece.IsPieceWithin(limit(files[piece.file])))
    throw Error("that is no piece of the model's files");
  const model::WeightFile& file = offer.checkpoint.opened_files()[piece.file];
  reader.Clear();
  const quant::Plane plane =
      reader.Read({.file = static_cast<size_t>(piece.file), .bytes = file.input().size()},
                  piece.offset, piece.rows, piece.row_bytes, piece.pitch);
  if (file.MayHaveChanged())
    throw Error("{} may have changed since it was checked", file.input().path().string());
  content.resize(piece.bytes());
  for (int64_t row = 0; row < piece.rows; ++row)
    std::memcpy(&content[row * piece.row_bytes], plane.Row(row), piece.row_bytes);
}

}  // namespace ringlet::worker
