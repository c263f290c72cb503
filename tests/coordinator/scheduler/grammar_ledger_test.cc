#include "coordinator/scheduler/grammar_ledger.h"

#include <gmock/gmock.h>

#include "tests/coordinator/scheduler/fake_ring.h"

namespace ringlet::coordinator {
namespace {

Step Ordered(GrammarLedger& ledger, uint64_t number, const std::vector<const Grammar*>& wanted) {
  Step step{number};
  ledger.Order(wanted, step);
  return step;
}

TEST(GrammarLedger, MakesRoomOnlyFromWhatIsCompiledAndUnwanted) {
  constexpr int64_t kHalf = GrammarLedger::kMaxBytes / 2;
  const Grammar a{1, {}, kHalf}, b{2, {}, kHalf}, c{3, {}, kHalf};
  GrammarLedger ledger;
  EXPECT_EQ(Ordered(ledger, 1, {&a, &b}).load.value().id, a.id);
  EXPECT_EQ(Ordered(ledger, 2, {&a, &b}).load.value().id, b.id);
  EXPECT_FALSE(Ordered(ledger, 3, {&c}).load);
  ledger.OnCompiled(1);
  EXPECT_TRUE(ledger.IsReady(a) && !ledger.IsReady(b) && ledger.compiling());
  ledger.OnCompiled(2);
  EXPECT_FALSE(Ordered(ledger, 4, {&c, &a, &b}).load);

  EXPECT_FALSE(Ordered(ledger, 5, {&a}).load);
  const Step step = Ordered(ledger, 6, {&c});
  EXPECT_EQ(step.load.value().id, c.id);
  EXPECT_THAT(step.unload, testing::ElementsAre(b.id));
  EXPECT_TRUE(ledger.IsReady(a) && !ledger.IsReady(b));
}

TEST(GrammarLedger, StepsGoOnWhileARequestWaitsForItsSlowestRank) {
  const model::EngineConfig engine{.max_model_len = 256, .cache_pages = 8};
  Scheduler scheduler(kVocabulary);
  FakeRing ring(engine);
  std::deque<Step> steps;
  std::map<RequestId, int> tokens;
  const auto apply = [&](const Scheduler::Event& event) {
    for (const Scheduler::Effect& effect : scheduler.Apply(event)) {
      if (const auto* dispatch = std::get_if<Scheduler::Dispatch>(&effect))
        steps.push_back(std::get<Step>(dispatch->message.body));
      const auto* replies = std::get_if<Scheduler::Replies>(&effect);
      for (const Reply& reply : replies != nullptr ? *replies : Scheduler::Replies()) {
        if (const auto* progress = std::get_if<Progress>(&reply)) ++tokens[progress->id];
      }
    }
  };
  const auto run = [&](int count, int64_t slowest) {
    for (; count > 0 && !steps.empty(); --count) {
      StepResult result = ring.Run(steps.front());
      steps.pop_front();
      result.grammars = 1;
      apply(Scheduler::Answer{WorkerId{1}, 1, result});
      result.grammars = slowest;
      apply(Scheduler::Answer{WorkerId{2}, 1, result});
    }
  };
  apply(RingUp{1, engine, {WorkerId{1}, WorkerId{2}}});
  apply(Request{
      .id = RequestId{1}, .prompt = {1}, .max_tokens = 3, .grammar = std::make_shared<Grammar>()});
  apply(Request{.id = RequestId{2}, .prompt = {2}, .max_tokens = 10});
  run(30, 0);
  EXPECT_EQ(tokens[RequestId{1}], 0);
  EXPECT_EQ(tokens[RequestId{2}], 10);
  ASSERT_EQ(steps.size(), 1);
  EXPECT_TRUE(steps.front().runs.empty());
  run(30, 1);
  EXPECT_EQ(tokens[RequestId{1}], 3);
  EXPECT_TRUE(steps.empty());
}

}  // namespace
}  // namespace ringlet::coordinator
