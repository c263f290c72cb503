#pragma once

#include <deque>
#include <set>

#include "core/overloaded.h"
#include "tests/coordinator/scheduler/fake_ring.h"

namespace ringlet::coordinator {

// The real scheduler between clients and a fake ring whose ranks answer when they are told to.
class Simulation {
 public:
  Simulation(const model::EngineConfig& engine, int ranks, Duration burst = {},
             Duration step_time = {})
      : answers(ranks), up_{1, engine, {}, burst, step_time, {1}}, ring_(engine) {
    for (int rank = 0; rank < ranks; ++rank) {
      up_.ring.push_back(static_cast<WorkerId>(rank));
      up_.processes.push_back(rank);
    }
    Apply(up_);
  }

  RequestId Submit(Request request) {
    request.sampling.seed = ++submitted_;
    request.id = RequestId{submitted_};
    Apply(requests[request.id] = request);
    return request.id;
  }

  void Answer(size_t rank) {
    if (answers[rank].empty()) return;
    const Scheduler::Answer answer = answers[rank].front();
    answers[rank].pop_front();
    Apply(answer);
  }

  void Drain() {
    for (int round = 0; round < 100'000; ++round) {
      if (std::ranges::all_of(answers, [](const auto& queue) { return queue.empty(); })) return;
      for (size_t rank = 0; rank < answers.size(); ++rank) Answer(rank);
    }
    FAIL() << "The scheduler never runs out of steps.";
  }

  void RunSteps(int steps) {
    for (size_t i = 0; i < steps * answers.size(); ++i) Answer(i % answers.size());
  }

  // Returns how many steps it took.
  int StepsUntil(const std::function<bool()>& done) {
    int steps = 0;
    for (; !done() && steps < 20'000; ++steps) RunSteps(1);
    EXPECT_TRUE(done());
    return steps;
  }
  int StepsToFirstToken(RequestId id) {
    return StepsUntil([&] { return !streams[id].tokens.empty(); });
  }

  void RestartWorker(size_t rank, std::optional<int64_t> max_model_len = {}) {
    up_.engine.max_model_len = max_model_len.value_or(up_.engine.max_model_len);
    up_.processes[rank] += kMaxRanks;
    ++up_.caches.front();
    ring_ = FakeRing(up_.engine);
    LoseLink();
  }

  // The ranks have the same caches, and these are their ids from now on.
  void ReplaceCaches(std::vector<uint64_t> caches) {
    up_.caches = std::move(caches);
    up_.same_caches = true;
    LoseLink();
  }

  void LoseLink() {
    Apply(RingDown{"A link has gone silent."});
    uint64_t completed = UINT64_MAX;
    for (auto& queue : answers) {
      if (!queue.empty()) completed = std::min(completed, queue.front().result.number - 1);
      queue.clear();
    }
    ring_.LoseStepsAfter(completed);
    ++up_.epoch;
    Apply(up_);
  }

  void Apply(const Scheduler::Event& event) {
    for (const Scheduler::Effect& effect : scheduler_.Apply(event)) {
      std::visit(Overloaded{[&](const Scheduler::Dispatch& d) { Run(d.message); },
                            [&](const Scheduler::Replies& replies) {
                              for (const Reply& reply : replies) Hear(reply);
                            },
                            [&](const RingBroken& b) { broken = b.cause; },
                            [&](const SchedulerLoad& l) { load = l; }},
                 effect);
    }
  }

  FakeRing& ring() { return ring_; }

  std::vector<std::deque<Scheduler::Answer>> answers;  // By rank, not yet delivered.
  std::map<RequestId, Request> requests;
  std::map<RequestId, Stream> streams;
  std::map<RequestId, Rejection> rejections;
  std::string broken;
  SchedulerLoad load;
  int recomputed = 0;
  int recomputed_while_scoring = 0;
  int64_t rows = 0;
  int64_t rows_without_shortcut = 0;
  std::vector<int32_t> passes;  // Of each step, as is the next.
  std::vector<Duration> times;
  std::vector<Step::Handover> handovers;

 private:
  void Hear(const Reply& reply) {
    std::visit(
        Overloaded{[&](const Started& s) {
                     EXPECT_FALSE(std::exchange(streams[s.id].cached_tokens, s.cached_tokens));
                   },
                   [&](const Progress& progress) { streams[progress.id].Add(progress); },
                   [&](const Rejection& r) { rejections[r.id] = r; }},
        reply);
  }

  void Run(const proto::CoordinatorMessage& message) {
    const Step& step = std::get<Step>(message.body);
    for (const Step::Run& run : step.runs) {
      rows += run.rows();
      if (run.silent_after < up_.engine.shortcut_reach) rows_without_shortcut += run.rows();
      if (run.first_page > 0) continue;
      const RequestId id{run.sampling.seed};
      if (started_.insert(id).second) continue;
      ++recomputed;
      if (requests.at(id).score_from && streams[id].tokens.empty()) ++recomputed_while_scoring;
    }
    if (step.handover) handovers.push_back(*step.handover);
    passes.push_back(step.passes);
    size_t unanswered = 0;
    for (const auto& queue : answers) unanswered = std::max(unanswered, queue.size());
    EXPECT_LT(unanswered, proto::kStepsInFlight);
    const StepResult result = ring_.Run(step);
    times.push_back(result.took);
    for (size_t rank = 0; rank < answers.size(); ++rank) {
      answers[rank].push_back({up_.ring[rank], message.epoch, result});
    }
  }

  Scheduler scheduler_{kVocabulary};
  RingUp up_;
  FakeRing ring_;
  uint64_t submitted_ = 0;
  std::set<RequestId> started_;
};

}  // namespace ringlet::coordinator
