#include "coordinator/coordinator.h"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "coordinator/server/frontend/frontend.h"
#include "coordinator/server/grpc/server.h"
#include "coordinator/server/grpc/services.h"
#include "coordinator/server/http/routes.h"
#include "core/error.h"
#include "core/log.h"

namespace ringlet::coordinator {
namespace {

// One for each mailbox, so that none holds up another.
constexpr int kLoopThreads = Switchboard::kThreads + Frontend::kThreads;
// For the last messages to reach clients once their jobs have been failed.
constexpr auto kFlushTime = std::chrono::seconds(1);
constexpr auto kDrainPollPeriod = std::chrono::milliseconds(20);

}  // namespace

class Coordinator::Parts {
 public:
  Parts(const Purpose& purpose, const RingOptions& options, const Address& address,
        const Security& security, const FrontendOptions& frontend,
        std::function<void(const ClusterView&)> on_phase)
      : on_phase_(std::move(on_phase)),
        drain_timeout_(frontend.drain_timeout),
        switchboard_(loop_, purpose, options,
                     {[this](const ClusterView& view) { OnView(view); },
                      [this](const Membership::GiveUp& give_up) { End(give_up); }}),
        stop_loop_(&loop_, [](EventLoop* loop) { loop->Stop(); }),
        cluster_(MakeClusterService(switchboard_)) {
    if (switchboard_.model() != nullptr) {
      inference_ = MakeInferenceService(frontend_.emplace(loop_, switchboard_, frontend),
                                        open_calls_, security.api_keys);
      if (frontend.http_port)
        http_.emplace(Address{address.host, *frontend.http_port}, MakeRoutes(*frontend_, security),
                      HttpLimits{.memory = frontend_->memory()}, security.tls);
    }
    const std::lock_guard lock(mutex_);
    rpc_.emplace(address, security, *cluster_, inference_.get());
    SetHealth(false);
    SetRankHealth({});
    loop_.OnTermination([this](int signal) { OnSignal(signal); });
  }

  ~Parts() {
    EndOpenJobs();
    rpc_.reset();
    loop_.Stop();
  }

  const Address& address() const { return rpc_->address(); }
  ClusterView View() const { return switchboard_.Snapshot().first; }
  std::optional<Address> http_address() const {
    return http_ ? std::optional(http_->address()) : std::nullopt;
  }
  std::string chat_problem() const { return frontend_ ? frontend_->chat().unusable() : ""; }
  ChatAbilities chat_abilities() const {
    return FindChatAbilities(frontend_->chat(), frontend_->model().tokenizer);
  }
  void Halt() {
    EndOpenJobs();
    loop_.Stop();
  }

  bool WaitForTermination(Duration limit) {
    std::unique_lock lock(mutex_);
    for (const TimePoint end = Clock::now() + limit; !ended_ && Clock::now() < end;) {
      if (drain_due_) ended_ = !Busy() || Clock::now() >= *drain_due_;
      if (!ended_) changed_.wait_until(lock, drain_due_ ? Clock::now() + kDrainPollPeriod : end);
    }
    if (give_up_ && give_up_->bad_input) throw InputError("{}", give_up_->cause);
    if (give_up_ && give_up_->verdict) throw FabricError(give_up_->cause, give_up_->verdict);
    if (give_up_) throw Error("{}", give_up_->cause);
    return ended_;
  }

 private:
  void OnView(const ClusterView& view) {
    const std::lock_guard lock(mutex_);
    if (ended_) return;
    SetRankHealth(view);
    // A dead worker's peers may have reported first, and then the true cause comes later.
    const bool fewer = std::exchange(joined_, view.workers.size()) > view.workers.size();
    if (std::exchange(phase_, view.phase) == view.phase &&
        !(fewer && view.phase == ClusterView::Phase::kWaiting))
      return;
    SetHealth(view.phase == ClusterView::Phase::kServing && !drain_due_);
    on_phase_(view);
  }

  // A second signal cuts the wait short.
  void OnSignal(int signal) {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
    if (!frontend_ || ended_) {
      ended_ = true;
      return;
    }
    const bool patient = signal == SIGTERM && !drain_due_;
    drain_due_ = Clock::now() + (patient ? drain_timeout_ : Duration{});
    frontend_->Drain();
    SetHealth(false);
    if (const size_t open = frontend_->OpenJobs(); patient && open > 0) {
      LogInfo("Waiting up to {:g} s for {} open requests. Another signal ends them now.",
              ToSeconds(drain_timeout_), open);
    }
  }

  bool Busy() const {
    return frontend_->OpenJobs() > 0 || open_calls_ > 0 || (http_ && http_->responding());
  }

  // However the server comes to stop, each client that is left gets an error, and not a cut stream.
  void EndOpenJobs() {
    const std::string outage = View().reason;
    std::unique_lock lock(mutex_);
    ended_ = true;
    if (!frontend_ || std::exchange(jobs_ended_, true)) return;
    const std::string cause = give_up_ ? give_up_->cause : outage;
    lock.unlock();
    frontend_->Drain();
    frontend_->FailOpenJobs(cause);
    for (const TimePoint end = Clock::now() + kFlushTime; Busy() && Clock::now() < end;)
      std::this_thread::sleep_for(kDrainPollPeriod);
  }

  void SetHealth(bool serving) {
    for (const char* service : {"", "ringlet.v1.Inference"}) {
      rpc_->SetHealth(service, serving);
    }
  }

  void SetRankHealth(const ClusterView& view) {
    for (int rank = 0; rank < switchboard_.world_size(); ++rank) {
      const bool up = view.Holder(Rank{rank}) != nullptr;
      if (std::exchange(ranks_up_[rank], up) == up) continue;
      rpc_->SetHealth(fmt::format("rank-{}", rank), up);
    }
  }

  void End(std::optional<Membership::GiveUp> give_up) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(ended_, true)) give_up_ = std::move(give_up);
    changed_.notify_all();
  }

  std::function<void(const ClusterView&)> on_phase_;
  Duration drain_timeout_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool ended_ = false;
  bool jobs_ended_ = false;
  ClusterView::Phase phase_ = ClusterView::Phase::kWaiting;
  size_t joined_ = 0;
  std::array<std::optional<bool>, kMaxRanks> ranks_up_;
  std::optional<TimePoint> drain_due_;
  std::optional<Membership::GiveUp> give_up_;

  std::atomic<int> open_calls_ = 0;

  EventLoop loop_{kLoopThreads};
  Switchboard switchboard_;
  std::optional<Frontend> frontend_;
  std::optional<HttpServer> http_;
  // Stops the loop before those three go, even if a server fails to start.
  std::unique_ptr<EventLoop, void (*)(EventLoop*)> stop_loop_;
  std::unique_ptr<grpc::Service> cluster_;
  std::unique_ptr<grpc::Service> inference_;
  std::optional<RpcServer> rpc_;
};

Coordinator::Coordinator(const Purpose& purpose, const RingOptions& options, const Address& address,
                         const Security& security, const FrontendOptions& frontend,
                         std::function<void(const ClusterView&)> on_phase)
    : parts_(std::make_unique<Parts>(purpose, options, address, security, frontend,
                                     std::move(on_phase))) {}

Coordinator::~Coordinator() = default;

const Address& Coordinator::address() const { return parts_->address(); }

ClusterView Coordinator::View() const { return parts_->View(); }

std::optional<Address> Coordinator::http_address() const { return parts_->http_address(); }

std::string Coordinator::chat_problem() const { return parts_->chat_problem(); }

ChatAbilities Coordinator::chat_abilities() const { return parts_->chat_abilities(); }

void Coordinator::Halt() { parts_->Halt(); }

bool Coordinator::WaitForTermination(Duration limit) { return parts_->WaitForTermination(limit); }

}  // namespace ringlet::coordinator
