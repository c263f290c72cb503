// The real membership and scheduler, among workers that die, freeze, get stuck, lose links and
// chunks, stay away and answer late. RINGLET_SEED replays one history.
#include <cstdlib>
#include <deque>
#include <set>

#include <gmock/gmock.h>

#include "coordinator/membership/membership.h"
#include "core/overloaded.h"
#include "tests/coordinator/scheduler/fake_ring.h"
#include "tests/coordinator/sparks.h"

namespace ringlet::coordinator {
namespace {

using std::chrono::seconds;

constexpr int32_t kPoison = kVocabulary - 1;
constexpr auto kRecoveryTimeout = seconds(120);

// Messages keep their order on each channel, and channels are served in a random order.
class World {
 public:
  World(uint64_t seed, int ranks, const model::EngineConfig& engine,
        Duration replan_after = seconds(600))
      : dice_(seed),
        engine_(engine),
        sparks_(Sparks::Ring(ranks)),
        membership_(
            {.workers = ranks, .recovery_timeout = kRecoveryTimeout, .replan_after = replan_after},
            std::bind_front(&World::Admit, this), seed, now_) {
    for (int node = 0; node < ranks; ++node) Boot(node);
    while (!serving_) Act();
  }

  RequestId Submit(Request request) {
    request.id = RequestId{requests.size() + 1};
    request.sampling.seed = requests.size();
    clients_.emplace_back(requests[request.id] = request);
    return request.id;
  }

  void Cancel(RequestId id) {
    cancelled.insert(id);
    clients_.emplace_back(Scheduler::Cancel{id});
  }

  // Of six kinds, of which the first is a death.
  void InjectFault(int64_t kind) {
    if (workers_.empty()) return;
    auto& [id, victim] = *std::next(workers_.begin(), dice_(0, std::ssize(workers_) - 1));
    switch (kind) {
      case 0:
        return Kill(id);
      case 1:
        victim.frozen = true;
        return;
      case 2:
        victim.stuck = true;
        return;
      case 3:
        victim.loses_chunk = true;
        return;
      case 4:
        victim.absence = seconds(dice_(1, 8));
        return Kill(id);
      default:
        victim.says.emplace_back(
            proto::WorkerMessage{victim.epoch, proto::Failed{"A link is cut."}});
    }
  }

  // Delivers one message, or lets time pass. Time never passes by a message for long.
  void Act() {
    std::vector<std::function<void()>> due;
    for (auto& [id, worker] : workers_) {
      if (!worker.says.empty()) due.emplace_back([this, id = id] { Hear(id); });
      if (!worker.told.empty() && !worker.frozen && !worker.stuck)
        due.emplace_back([this, id = id] { Obey(id); });
    }
    for (auto* channel : {&clients_, &to_scheduler_}) {
      if (!channel->empty()) due.emplace_back([this, channel] { Schedule(Pop(*channel)); });
    }
    if (due.empty() || dice_(0, 400) == 0) return Tick();
    due[dice_(0, std::ssize(due) - 1)]();
  }

  // Until no request is open.
  void Settle() {
    for (int act = 0;
         !clients_.empty() || load.running + load.waiting > 0 || !to_scheduler_.empty(); ++act) {
      ASSERT_LT(act, 200'000) << "A request hangs.";
      Act();
    }
  }

  Duration age() const { return now_ - TimePoint(); }

  bool restarts = true;
  std::map<RequestId, Request> requests;
  std::set<RequestId> cancelled;
  std::map<RequestId, Stream> streams;
  std::map<RequestId, Rejection> rejections;
  SchedulerLoad load;
  int steps = 0;
  int lost_rings = 0;
  int kept_caches = 0;
  int shrinkings = 0;
  int growths = 0;
  bool scheduler_has_ring = false;

 private:
  struct Worker {
    int node = 0;
    proto::Epoch epoch = 0;
    bool frozen = false;
    bool dead = false;
    bool stuck = false;  // It still sends heartbeats.
    bool loses_chunk = false;
    Duration absence{};  // After its death.
    proto::Activity activity;
    TimePoint free_at;
    std::optional<FakeRing> model;
    std::deque<proto::CoordinatorMessage> told;
    std::deque<std::optional<proto::WorkerMessage>> says;  // Nothing, when its stream closes.
  };

  template <class T>
  static T Pop(std::deque<T>& channel) {
    T frontend = std::move(channel.front());
    channel.pop_front();
    return frontend;
  }

  Admitted Admit(std::span<const proto::Hello> hellos,
                 const std::vector<transport::Wiring>& wirings) const {
    Admitted admitted = AdmitForBench({}, {}, hellos, wirings);
    admitted.plan.engine = engine_;
    admitted.check_ahead.emplace();
    return admitted;
  }

  void Boot(int node) {
    Worker& worker = workers_[WorkerId{++streams_opened_}];
    worker.node = node;
    const std::string& name = sparks_.nodes[node].name;
    worker.says.emplace_back(proto::WorkerMessage{
        0, proto::Hello{.host_name = name, .host_id = name, .process_id = streams_opened_}});
  }

  void Kill(WorkerId id) {
    Worker& worker = workers_.at(id);
    worker.frozen = true;
    if (!std::exchange(worker.dead, true)) worker.says.emplace_back();
  }

  void Tick() {
    Govern(Membership::Tick{now_ += std::chrono::milliseconds(500)});
    for (auto& [id, worker] : workers_) {
      const bool owes_survey = worker.stuck && !worker.told.empty() &&
                               std::holds_alternative<proto::Survey>(worker.told.back().body);
      if (!owes_survey) worker.free_at = now_;
      if (now_ - worker.free_at >= proto::kSurveyLimit) Kill(id);
      worker.activity.stepping = worker.activity.awaited || (worker.stuck && !worker.told.empty());
      if (!worker.frozen)
        worker.says.emplace_back(
            proto::WorkerMessage{0, proto::Heartbeat{.activity = worker.activity}});
    }
    while (!absent_.empty() && absent_.begin()->first <= now_)
      Boot(absent_.extract(absent_.begin()).mapped());
  }

  void Hear(WorkerId id) {
    const std::optional<proto::WorkerMessage> message = Pop(workers_.at(id).says);
    if (!message) {
      const Worker gone = std::move(workers_.extract(id).mapped());
      if (restarts) absent_.emplace(now_ + gone.absence, gone.node);
      Govern(Membership::Left{id});
    } else if (const auto* result = std::get_if<StepResult>(&message->body)) {
      Schedule(Scheduler::Answer{id, message->epoch, *result});
    } else {
      Govern(Membership::Heard{id, *message});
    }
  }

  void Obey(WorkerId id) {
    Worker& worker = workers_.at(id);
    const proto::CoordinatorMessage message = Pop(worker.told);
    if (std::holds_alternative<proto::Survey>(message.body)) worker.epoch = message.epoch;
    if (message.epoch != worker.epoch) return;
    const auto say = [&](auto body) {
      worker.says.emplace_back(proto::WorkerMessage{worker.epoch, std::move(body)});
    };
    std::visit(
        Overloaded{[&](const proto::Survey&) { say(sparks_.nodes[worker.node]); },
                   [&](const proto::ProbeOrder& probe) { say(sparks_.Measure(probe.wiring)); },
                   [&](const proto::CheckFiles&) { say(proto::Ready{}); },
                   [&](const proto::Assignment&) {
                     if (!worker.model) worker.model.emplace(engine_);
                     say(proto::Ready{.cache_id = Mix(1, static_cast<uint64_t>(id))});
                   },
                   [&](const Step& step) {
                     if (std::exchange(worker.loses_chunk, false))
                       worker.activity.awaited = Rank{0};
                     if (worker.activity.awaited) return;
                     ++worker.activity.progress;
                     const auto poisoned = [&](const Step::Run& run) {
                       const Request& request = requests.at(RequestId{run.sampling.seed + 1});
                       return request.prompt.ids().back() == kPoison && run.sample;
                     };
                     std::ranges::any_of(step.runs, poisoned) ? Kill(id)
                                                              : say(worker.model.value().Run(step));
                   },
                   [&](const proto::EndEpoch&) {
                     worker.epoch = 0;
                     worker.activity.awaited.reset();
                   }},
        message.body);
  }

  void Tell(WorkerId id, const proto::CoordinatorMessage& message) {
    if (workers_.contains(id)) workers_.at(id).told.push_back(message);
  }

  void Govern(const Membership::Event& event) {
    for (const Membership::Effect& effect : membership_.Apply(event)) {
      std::visit(Overloaded{[&](const Membership::Tell& tell) { Tell(tell.worker, tell.message); },
                            [&](const Membership::Dismiss& dismiss) {
                              if (workers_.contains(dismiss.worker)) Kill(dismiss.worker);
                            },
                            [&](const ClusterView&) {},
                            [&](const Membership::Identify&) { FAIL() << "It is identified."; },
                            [&](const Membership::GiveUp& give_up) { FAIL() << give_up.cause; },
                            [&](const auto& news) { to_scheduler_.emplace_back(news); }},
                 effect);
    }
  }

  void Schedule(const Scheduler::Event& event) {
    if (const auto* up = std::get_if<RingUp>(&event)) {
      shrinkings += up->ring.size() < ring_size_ ? 1 : 0;
      growths += serving_ && up->ring.size() > ring_size_ ? 1 : 0;
      ring_size_ = up->ring.size();
      serving_ = scheduler_has_ring = true;
      epoch_ = up->epoch;
      kept_caches +=
          std::ranges::is_permutation(std::exchange(caches_, up->caches), up->caches) ? 1 : 0;
      for (auto& [id, worker] : workers_) {
        if (worker.model) worker.model->LoseStepsAfter(completed_);
      }
    }
    if (const auto* answer = std::get_if<Scheduler::Answer>(&event);
        answer != nullptr && scheduler_has_ring && answer->epoch == epoch_ &&
        ++answers_[answer->result.number] == ring_size_) {
      completed_ = answer->result.number;
    }
    if (std::holds_alternative<RingDown>(event))
      lost_rings += std::exchange(scheduler_has_ring, false) ? 1 : 0;
    for (const Scheduler::Effect& effect : scheduler_.Apply(event)) {
      std::visit(Overloaded{[&](const Scheduler::Dispatch& dispatch) {
                              ++steps;
                              for (const WorkerId id : dispatch.ring) Tell(id, dispatch.message);
                            },
                            [&](const Scheduler::Replies& replies) {
                              for (const Reply& reply : replies) HearReply(reply);
                            },
                            [&](const RingBroken& broken) { FAIL() << broken.cause; },
                            [&](const SchedulerLoad& now) { load = now; }},
                 effect);
    }
  }

  void HearReply(const Reply& reply) {
    std::visit(Overloaded{[&](const Started& started) {
                            EXPECT_FALSE(std::exchange(streams[started.id].cached_tokens, 0));
                          },
                          [&](const Progress& progress) {
                            EXPECT_FALSE(rejections.contains(progress.id));
                            streams[progress.id].Add(progress);
                          },
                          [&](const Rejection& rejection) {
                            EXPECT_TRUE(rejections.emplace(rejection.id, rejection).second);
                          }},
               reply);
  }

  Dice dice_;
  model::EngineConfig engine_;
  Sparks sparks_;
  TimePoint now_;
  Membership membership_;
  Scheduler scheduler_{kVocabulary};
  std::map<WorkerId, Worker> workers_;
  std::multimap<TimePoint, int> absent_;  // Nodes, by when they return.
  size_t ring_size_ = 0;
  proto::Epoch epoch_ = 0;
  std::vector<uint64_t> caches_;
  std::map<uint64_t, size_t> answers_;  // That the scheduler has taken, by step.
  uint64_t completed_ = 0;
  uint64_t streams_opened_ = 0;
  std::deque<Scheduler::Event> clients_;
  std::deque<Scheduler::Event> to_scheduler_;
  bool serving_ = false;
};

Request AnyRequest(Dice& dice) {
  std::vector<int32_t> prompt(std::array{0, 0, 50, 70}[dice(0, 3)], 1);
  Request request{.max_tokens = dice(0, 12)};
  for (int64_t i = dice(1, 20); i > 0; --i) prompt.push_back(dice(0, kPoison - 1));
  request.prompt = prompt;
  if (dice(0, 2) == 0) request.score_from = dice(1, std::ssize(request.prompt));
  if (dice(0, 1) == 0) request.sampling.presence_penalty = 1;
  if (dice(0, 3) == 0) request.priority = dice(-1, 1);
  return request;
}

void ExpectUndisturbed(World& world, RequestId id) {
  const Stream& got = world.streams[id];
  Stream wanted = Undisturbed(world.requests.at(id), 128);
  if (world.cancelled.contains(id) && !got.finish) {
    wanted.tokens.resize(got.tokens.size());
    wanted.prompt_logprobs.resize(got.prompt_logprobs.size());
    wanted.finish.reset();
  }
  EXPECT_EQ(got.tokens, wanted.tokens);
  EXPECT_EQ(got.prompt_logprobs, wanted.prompt_logprobs);
  EXPECT_EQ(got.finish, wanted.finish);
}

model::EngineConfig AnyCapacity(Dice& dice) {
  return {.max_model_len = 128,
          .max_num_seqs = dice(1, 4),
          .max_num_batched_tokens = dice(16, 128),
          .cache_pages = dice(2, 6),
          .prefix_cache = true,
          .snapshot_pages = dice(0, 1),
          .speculation = {.max_drafts = static_cast<int32_t>(dice(0, 1) * 3)}};
}

TEST(Recovery, NoHistoryLosesOrRepeatsAToken) {
  const char* replay = std::getenv("RINGLET_SEED");
  const uint64_t first = replay != nullptr ? std::stoull(replay) : 0;
  const int histories = replay != nullptr ? 1 : 10'000;
  int lost_rings = 0;
  int kept_caches = 0;
  int shrinkings = 0;
  int growths = 0;
  for (uint64_t seed = first; seed < first + histories && !HasFailure(); ++seed) {
    SCOPED_TRACE("RINGLET_SEED=" + std::to_string(seed));
    Dice dice(Mix(1, seed));
    const model::EngineConfig engine = AnyCapacity(dice);
    const int64_t ranks = dice(2, 3);
    World world(seed, ranks, engine, /*replan_after=*/seconds(dice(0, 4)));
    // With more, a request could meet as many as make it look like their cause.
    for (int faults = 0, turn = 0; turn < 6; ++turn) {
      const RequestId id = world.Submit(AnyRequest(dice));
      for (int64_t act = dice(0, 60); act > 0; --act) world.Act();
      if (dice(0, 5) == 0) world.Cancel(id);
      if (dice(0, 1) == 0 && ++faults < Suspicion::kStrikesToFail) world.InjectFault(dice(0, 5));
    }
    world.Settle();
    for (const auto& [id, rejection] : world.rejections) ADD_FAILURE() << rejection.cause;
    EXPECT_EQ(world.load.free_pages, world.scheduler_has_ring ? engine.cache_pages : 0);
    for (const auto& [id, request] : world.requests) ExpectUndisturbed(world, id);
    lost_rings += world.lost_rings;
    kept_caches += world.kept_caches;
    shrinkings += world.shrinkings;
    growths += world.growths;
  }
  fmt::print("{} rings were lost, {} kept the cache, {} shrank and {} grew.\n", lost_rings,
             kept_caches, shrinkings, growths);
  EXPECT_GE(lost_rings, histories - 1);
  EXPECT_GE(std::min({kept_caches, shrinkings, growths}), histories / 100);
}

// Three clients send requests of one page without pause, so a page or two is always taken.
TEST(Recovery, NoRequestWaitsLongerThanThoseBeforeItTake) {
  constexpr int kStepsOfARequest = 32;
  constexpr int kStepsForEach = StepComposer::kMaxOvertakenSteps + 2 * kStepsOfARequest;
  int longest = 0;
  for (uint64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(Mix(3, seed));
    model::EngineConfig engine = AnyCapacity(dice);
    engine.max_num_seqs = 4;
    engine.cache_pages = dice(2, 3);
    World world(seed, 2, engine);
    std::map<RequestId, int> open;  // With the step at which each was sent.
    const auto submit = [&](int32_t tokens) {
      const auto token = static_cast<int32_t>(dice(0, kPoison - 1));
      const RequestId id =
          world.Submit({.prompt = std::vector(tokens, token), .max_tokens = dice(6, 12)});
      open[id] = world.steps;
    };
    for (int faults = 0, acts = 0; world.steps < 1500 && !HasFailure(); ++acts) {
      ASSERT_LT(acts, 1'000'000);
      std::erase_if(open, [&](const auto& entry) { return world.streams[entry.first].finish; });
      if (open.size() < 4) submit(world.requests.size() % 50 == 10 ? 100 : 5);
      if (faults < 2 && world.steps > 400 * (faults + 1)) {
        world.InjectFault(dice(0, 5));
        ++faults;
      }
      const int waited = world.steps - open.begin()->second;
      EXPECT_LE(waited, 2 * kStepsForEach);
      longest = std::max(longest, waited);
      world.Act();
    }
    world.Settle();
    for (const auto& [id, request] : world.requests) ExpectUndisturbed(world, id);
  }
  EXPECT_GT(longest, StepComposer::kMaxOvertakenSteps);
}

TEST(Recovery, ARequestThatKeepsKillingWorkersFailsAlone) {
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(Mix(2, seed));
    World world(seed, 2, AnyCapacity(dice));
    std::vector<RequestId> ids;
    const int64_t place = dice(0, 3);
    for (int i = 0; i < 4; ++i) {
      Request request = AnyRequest(dice);
      if (i == place) {
        std::vector<int32_t> prompt = request.prompt.ids();
        prompt.push_back(kPoison);
        request.prompt = prompt;
        request.max_tokens = 1;
      }
      ids.push_back(world.Submit(request));
    }
    world.Settle();
    ASSERT_EQ(world.rejections.size(), 1);
    EXPECT_THAT(world.rejections.at(ids[place]).cause, testing::HasSubstr("in this request"));
    for (const RequestId id : ids) {
      if (id != ids[place]) ExpectUndisturbed(world, id);
    }
  }
}

TEST(Recovery, ARingThatKeepsFailingAtOnceIsOneOutage) {
  Dice dice(0);
  World world(0, 2, AnyCapacity(dice));
  for (int i = 0; i < 200; ++i) world.Submit({.prompt = {kPoison}});
  world.Settle();
  EXPECT_LT(world.age(), kRecoveryTimeout + seconds(10));
  EXPECT_THAT(world.rejections.rbegin()->second.cause, testing::HasSubstr("has not recovered"));
}

TEST(Recovery, RequestsWaitForTheStatedTimeAndThenFailWithTheReason) {
  Dice dice(0);
  World world(0, 2, AnyCapacity(dice));
  world.restarts = false;
  world.InjectFault(0);
  while (world.lost_rings == 0) world.Act();
  const Duration lost_at = world.age();
  const RequestId waiting = world.Submit({.prompt = {1}});
  world.Settle();
  EXPECT_NEAR(ToSeconds(world.age() - lost_at), ToSeconds(kRecoveryTimeout), 1);
  const RequestId late = world.Submit({.prompt = {1}});
  world.Settle();
  for (const RequestId id : {waiting, late}) {
    EXPECT_THAT(world.rejections.at(id).cause,
                testing::ContainsRegex("within 120 s.*of 2 workers have joined"));
  }
}

}  // namespace
}  // namespace ringlet::coordinator
