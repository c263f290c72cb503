#include "coordinator/scheduler/scheduler_actor.h"

#include <condition_variable>
#include <thread>

#include <gmock/gmock.h>

#include "core/error.h"
#include "tests/coordinator/scheduler/fake_ring.h"

namespace ringlet::coordinator {
namespace {

const model::EngineConfig kSmallEngine = {
    .max_model_len = 256, .max_num_seqs = 1, .cache_pages = 8};
constexpr WorkerId kWorker{1};

// One client, whose formatting can be held up, and one worker that answers when the test says so.
// Every wait is for an event, and its deadline only ends a test that has failed.
class Harness {
 public:
  struct State {
    bool client_held = false;
    std::deque<StepResult> unanswered;
    int steps = 0;
    std::vector<int> steps_at_token;  // How many had left when the client was given each.
    Stream stream;
    std::map<Rejection::Kind, int> rejections;
  };

  Harness() { actor.Send(RingUp{1, kSmallEngine, {kWorker}}); }
  ~Harness() {
    HoldClient(false);
    loop_.Stop();
  }

  void Submit(Request request) {
    request.id = actor.Open(std::make_shared<Client>(*this));
    actor.Submit(std::move(request));
  }

  void HoldClient(bool held) {
    Change([&] { state_.client_held = held; });
  }

  State Await(const std::function<bool(const State&)>& done) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, std::chrono::minutes(1), [&] { return done(state_); }))
      return state_;
    throw Error("It did not happen. {} steps have left.", state_.steps);
  }

  State Now() {
    return Await([](const State&) { return true; });
  }
  State AwaitToken(size_t count) {
    return Await([=](const State& s) { return s.steps_at_token.size() == count; });
  }

  void AnswerOldestStep() {
    const State state = Await([](const State& s) { return !s.unanswered.empty(); });
    Change([&] { state_.unanswered.pop_front(); });
    EXPECT_TRUE(actor.Receive({kWorker, 1, state.unanswered.front()}));
  }

  // Returns once the scheduler has handled all that it was sent. Its load shows that, as a second
  // request joins the queue and leaves it.
  void AwaitScheduler() {
    const auto await_requests = [&](int64_t count) {
      for (const TimePoint end = Clock::now() + std::chrono::minutes(1); Requests() != count;) {
        if (Clock::now() > end) throw Error("The scheduler never had {} requests.", count);
        std::this_thread::yield();
      }
    };
    const RequestId marker{1 << 20};
    await_requests(1);
    actor.Send(Request{.id = marker, .prompt = {1}});
    await_requests(2);
    actor.Send(Scheduler::Cancel{marker});
    await_requests(1);
  }

 private:
  class Client final : public ClientPort {
   public:
    explicit Client(Harness& harness) : harness_(harness), state_(harness.state_) {}

    void Start(const Started&) override {}
    void Deliver(const Progress& progress) override {
      harness_.Change([&] { state_.steps_at_token.push_back(state_.steps); });
      harness_.Await([](const State& s) { return !s.client_held; });
      harness_.Change([&] { state_.stream.Add(progress); });
    }
    void Reject(const Rejection& rejection) override {
      harness_.Change([&] { ++state_.rejections[rejection.kind]; });
    }

   private:
    Harness& harness_;
    State& state_;
  };

  int64_t Requests() const {
    const SchedulerLoad load = actor.load();
    return load.running + load.waiting;
  }

  void Change(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  void Run(const Scheduler::Dispatch& dispatch) {
    Change([&] {
      state_.unanswered.push_back(ring_.Run(std::get<Step>(dispatch.message.body)));
      ++state_.steps;
    });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  FakeRing ring_{kSmallEngine};
  EventLoop loop_{SchedulerActor::kThreads};

 public:
  SchedulerActor actor{loop_, kVocabulary, {[this](const auto& dispatch) { Run(dispatch); }, {}}};
};

TEST(SchedulerActor, TheNextStepLeavesBeforeTheLastOnesTokenIsDelivered) {
  Harness harness;
  harness.Submit({.prompt = {1, 2}});
  harness.Await([](const auto& s) { return s.steps == proto::kStepsInFlight; });
  for (size_t token = 1; token <= 3; ++token) {
    harness.AnswerOldestStep();
    harness.AwaitToken(token);
  }
  EXPECT_THAT(harness.Now().steps_at_token, testing::ElementsAre(3, 4, 5));
}

TEST(SchedulerActor, StepsGoOnWhileAReplyIsFormattedAndPauseBeforeAnyIsDropped) {
  constexpr int kStepsBeforeThePause = SchedulerActor::kBacklogToPause + proto::kStepsInFlight;
  const Request request{.prompt = {1, 2}, .max_tokens = 30};
  Harness harness;
  harness.HoldClient(true);
  harness.Submit(request);
  for (int step = 0; step < kStepsBeforeThePause; ++step) {
    harness.AnswerOldestStep();
    harness.AwaitToken(1);
    harness.AwaitScheduler();
  }
  EXPECT_EQ(harness.Now().steps, kStepsBeforeThePause);
  EXPECT_TRUE(harness.Now().stream.tokens.empty());

  harness.HoldClient(false);
  for (int step = kStepsBeforeThePause; step < request.max_tokens; ++step)
    harness.AnswerOldestStep();
  EXPECT_EQ(harness.Await([](const auto& s) { return s.stream.finish.has_value(); }).stream.tokens,
            Undisturbed(request, kSmallEngine.max_model_len).tokens);
}

TEST(SchedulerActor, RefusesRequestsWhileTheBacklogIsFull) {
  using Counts = std::map<Rejection::Kind, int>;
  constexpr int kTaken = SchedulerActor::kBacklogToRefuse - 1;  // Beside the token that is held.
  Harness harness;
  harness.HoldClient(true);
  harness.Submit({.prompt = {1, 2}});
  harness.AnswerOldestStep();
  harness.AwaitToken(1);
  for (int taken = 1; taken <= kTaken; ++taken) {
    harness.Submit({});
    if (taken % 500 == 0 || taken == kTaken) harness.AwaitScheduler();
  }
  EXPECT_EQ(harness.Now().rejections, Counts());
  harness.Submit({.prompt = {1}});
  EXPECT_EQ(harness.Now().rejections, (Counts{{Rejection::Kind::kOverloaded, 1}}));

  harness.HoldClient(false);
  const Counts all = {{Rejection::Kind::kInvalid, kTaken}, {Rejection::Kind::kOverloaded, 1}};
  harness.Await([&](const auto& s) { return s.rejections == all; });
}

}  // namespace
}  // namespace ringlet::coordinator
