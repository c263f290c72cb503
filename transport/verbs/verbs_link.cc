#include "transport/verbs/verbs_link.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <thread>

#include "transport/socket_result.h"
#include "transport/verbs/queue_pair.h"

namespace ringlet::transport {
namespace {

// A shorter stripe would spend more on its flag than it saves on the wire.
constexpr int64_t kLeastStripeBytes = 8 * kKiB;
constexpr auto kLinger = std::chrono::seconds(1);

class VerbsLink final : public NegotiatedLink {
 public:
  VerbsLink(RegisteredArena& arena, std::span<const Rail> rails, int traffic_class)
      : watched_(epoll_create1(EPOLL_CLOEXEC)) {
    if (rails.empty() || std::ssize(rails) > Arena::kFlagWords) {
      throw Error("a link takes 1 to {} rails, not {}", Arena::kFlagWords, rails.size());
    }
    for (const Rail& rail : rails) {
      rails_.emplace_back(arena.RegisterWith(rail.device), rail, traffic_class);
      Watch(rails_.back().device().event_descriptor());
    }
  }

  // Destroying a queue pair drops what it has not sent, so the last writes get a moment to land.
  ~VerbsLink() override {
    const TimePoint deadline = Clock::now() + kLinger;
    for (QueuePair& rail : rails_) {
      while (!rail.idle() && !failure_ && Clock::now() < deadline) {
        rail.Flush();
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        while (Progress()) {
        }
        OnWake();
      }
    }
  }

  std::string Offer() const override {
    std::string offer;
    for (const QueuePair& rail : rails_) {
      offer.append(reinterpret_cast<const char*>(&rail.offer()), sizeof(QueuePair::Offer));
    }
    return offer;
  }

  void Accept(const std::string& their_offer) override {
    QueuePair::Offer theirs = {};
    if (their_offer.size() != rails_.size() * sizeof theirs) throw Error("the ends' rails differ");
    for (size_t i = 0; i < rails_.size(); ++i) {
      std::memcpy(&theirs, &their_offer[i * sizeof theirs], sizeof theirs);
      rails_[i].Connect(theirs);
    }
  }

  void Start(Descriptor socket) override {
    socket_ = std::move(socket);
    Watch(socket_.get());
  }

  std::string_view transport() const override { return "verbs"; }

  bool TryPost(const Write& write) override {
    const auto stripes =
        std::clamp<int64_t>(write.bytes / kLeastStripeBytes, 1, std::ssize(rails_));
    const auto used = std::span(rails_).first(stripes);
    if (failure_ || !std::all_of(used.begin(), used.end(), std::mem_fn(&QueuePair::has_credit))) {
      return false;
    }
    const int64_t width = RoundUp(DivideUp(write.bytes, stripes), Arena::kLineBytes);
    for (int64_t i = 0; i < stripes; ++i) {
      // The last stripe also writes the words of the rails that are not used.
      const int64_t words = i + 1 < stripes ? 1 : Arena::kFlagWords - i;
      used[i].Post(write, {i * width, std::min(width, write.bytes - i * width), i, words});
    }
    return true;
  }

  bool Progress() override {
    bool moved = false;
    for (QueuePair& rail : rails_) {
      moved |= rail.Poll();
      if (rail.failure() && !failure_) failure_ = rail.failure();
    }
    return moved;
  }

  bool drained() const override { return true; }
  pollfd wake_condition() const override { return {watched_.get(), POLLIN, 0}; }
  bool arrives_silently() const override { return true; }

  void OnWake() override {
    for (QueuePair& rail : rails_) rail.CheckEvents();
    Progress();
    if (!failure_) WatchConnection(socket_, failure_);
  }

  const std::optional<std::string>& failure() const override { return failure_; }

 private:
  void Watch(int descriptor) {
    epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(watched_.get(), EPOLL_CTL_ADD, descriptor, &readable) != 0 && errno != EEXIST) {
      throw Error("cannot watch for events ({})", ErrnoText(errno));
    }
  }

  Descriptor socket_;
  Descriptor watched_;
  std::vector<QueuePair> rails_;
  std::optional<std::string> failure_;
};

}  // namespace

std::unique_ptr<NegotiatedLink> MakeVerbsLink(RegisteredArena& arena, std::span<const Rail> rails,
                                              int traffic_class) {
  return std::make_unique<VerbsLink>(arena, rails, traffic_class);
}

}  // namespace ringlet::transport
