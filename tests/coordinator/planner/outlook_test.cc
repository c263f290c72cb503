#include "coordinator/planner/outlook.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "coordinator/membership/admission.h"
#include "coordinator/planner/misfit.h"
#include "core/os/host.h"
#include "model/work.h"
#include "tests/support/draw.h"
#include "tests/support/errors.h"
#include "tests/support/kernel_files.h"

namespace ringlet::coordinator {
namespace {

// A layer has 6 MiB of attention and 6 MiB for each expert. The head is 8 MiB.
model::ModelDescription MoeOf(int64_t experts, int64_t layers = 2) {
  return model::Describe(model::Config::Parse(
      fmt::format(R"({{"model_type": "qwen3_moe", "hidden_size": 1024, "num_hidden_layers": {},
          "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 128, "num_experts": {},
          "moe_intermediate_size": 1024, "vocab_size": 4096, "num_experts_per_tok": 2,
          "max_position_embeddings": 1000000}})",
                  layers, experts),
      "config.json"));
}

Plan PlanFor(const model::ModelDescription& model, const std::vector<int64_t>& memory,
             const std::vector<double>& speeds = {}, const PlanOptions& options = {}) {
  return MakePlan(model, options, memory, speeds);
}

double WeightRatio(const Plan& plan, size_t a, size_t b) {
  return static_cast<double>(plan.ranks[a].footprint.weight_bytes) /
         static_cast<double>(plan.ranks[b].footprint.weight_bytes);
}

TEST(UnequalNodes, SharesFollowSpeed) {
  const Plan plan = PlanFor(MoeOf(256), {8 * kGiB, 4 * kGiB, 4 * kGiB}, {1, 2, 3});
  EXPECT_NEAR(WeightRatio(plan, 1, 0), 2, 0.02);
  EXPECT_NEAR(WeightRatio(plan, 2, 0), 3, 0.03);
}

TEST(UnequalNodes, WhatAFastNodeCannotHoldGoesToTheOthersByTheirSpeed) {
  const Plan plan = PlanFor(MoeOf(256), {8 * kGiB, 4 * kGiB, kGiB}, {1, 2, 10});
  EXPECT_TRUE(plan.fits());
  EXPECT_GE(plan.engine.max_model_len, 32768);
  EXPECT_GT(plan.ranks[2].footprint.weight_bytes, 0.8 * kGiB);
  EXPECT_NEAR(WeightRatio(plan, 1, 0), 2, 0.02);
}

TEST(UnequalNodes, TheLongestContextAndTheExtraMemoryFit) {
  int fitting = 0;
  int refused = 0;
  EXPECT_TRUE(rc::check([&] {
    const model::ModelDescription model = MoeOf(Between(2, 40));
    std::vector<int64_t> memory(Between(1, 5));
    std::vector<double> speeds(memory.size());
    for (int64_t& bytes : memory) bytes = Between(60, 400) * kMiB;
    for (double& speed : speeds) speed = OneOf({1, 1, 2, 12});
    const Plan plan = PlanFor(model, memory, speeds);
    if (plan.fits()) {
      ++fitting;
      const int64_t longest = LongestContext(model, {}, plan);
      RC_ASSERT(PlanFor(model, memory, speeds, {.max_model_len = longest}).fits());
    } else {
      ++refused;
      const int64_t extra = FindRemedies(model, {}, plan).extra_bytes;
      for (int64_t& bytes : memory) bytes += extra;
      RC_ASSERT(PlanFor(model, memory, speeds).fits());
    }
  }));
  EXPECT_GT(std::min(fitting, refused), 10);
}

TEST(LongestContext, IsTheLastThatFitsWhateverWasAskedFor) {
  const model::ModelDescription model = MoeOf(8);
  const auto plan = [&](int64_t tokens) {
    return PlanFor(model, {kGiB, kGiB}, {}, {.max_model_len = tokens});
  };
  const int64_t longest = LongestContext(model, {.max_model_len = 100}, plan(100));
  EXPECT_TRUE(plan(longest).fits());
  EXPECT_FALSE(plan(longest + 1).fits());
  EXPECT_EQ(LongestContext(model, {.max_model_len = 900'000}, plan(900'000)), longest);
  EXPECT_EQ(LongestContext(model, {}, PlanFor(model, {100 * kGiB})), 1'000'000);
  EXPECT_EQ(LongestContext(model, {}, PlanFor(model, {100 * kMiB})), 0);
}

TEST(FindRemedies, TheCountOfWorkersIsTheLeastThatFits) {
  const model::ModelDescription model = MoeOf(64);
  for (const int64_t size : {500 * kMiB, 200 * kMiB, 110 * kMiB}) {
    const int64_t count = FindRemedies(model, {}, PlanFor(model, {size})).workers.value();
    for (int64_t workers = 1; workers <= count; ++workers) {
      EXPECT_EQ(PlanFor(model, std::vector(workers, size)).fits(), workers == count) << workers;
    }
  }
  EXPECT_EQ(FindRemedies(model, {}, PlanFor(model, {60 * kMiB})).workers, std::nullopt);
}

TEST(PlanAfterLoss, LosesTheLargestNode) {
  const model::ModelDescription model = MoeOf(256);  // 3 GiB
  const auto after_loss = [&](const std::vector<int64_t>& memory) {
    return PlanAfterLoss(model, {}, PlanFor(model, memory));
  };
  EXPECT_TRUE(after_loss({2 * kGiB, 8 * kGiB, 2 * kGiB})->fits());
  EXPECT_FALSE(after_loss({kGiB, 8 * kGiB, 2 * kGiB})->fits());
  EXPECT_FALSE(after_loss({8 * kGiB}).has_value());
}

TEST(EstimateDecode, IsTheSlowestRankPlusTheHops) {
  const model::ModelDescription model = MoeOf(16);
  constexpr int64_t kRouters = 2 * 16 * 1024 * 2;
  constexpr int64_t kSplit = (2 * (6 + 2 * 6) + 8) * kMiB;
  EXPECT_EQ(model::WorkOf(model).decode_bytes_per_token, kSplit + kRouters);

  const DecodeCeiling alone = EstimateDecode(model, PlanFor(model, {kGiB}, {1e9}), {});
  EXPECT_DOUBLE_EQ(alone.tokens_per_second(), 1e9 / (kSplit + kRouters));

  Plan four = PlanFor(model, std::vector(4, kGiB), std::vector(4, 1e9));
  four.ranks[2].speed = 5e8;
  const DecodeCeiling ring = EstimateDecode(model, four, {1e-3, /*switchless=*/true});
  EXPECT_THAT(ring.bytes, testing::Each(kSplit / 4 + kRouters));
  EXPECT_DOUBLE_EQ(ring.memory_seconds, static_cast<double>(ring.bytes[2]) / 5e8);
  EXPECT_DOUBLE_EQ(ring.link_seconds, 6 * 2 * 1e-3);
  EXPECT_DOUBLE_EQ(EstimateDecode(model, four, {1e-3}).link_seconds, 6 * 1e-3);
}

TEST(AdmitForModel, ChecksWhatWorkersReportAsPlanWould) {
  const model::ModelDescription model = MoeOf(768, /*layers=*/40);  // 180 GiB
  const KernelFiles node;
  const auto admit = [&](const char* second_host) {
    const int64_t reported = AvailableMemory(node.root());
    const std::vector<proto::Hello> workers = {{.host_id = "a", .memory_bytes = reported},
                                               {.host_id = second_host, .memory_bytes = reported}};
    return AdmitForModel(model, {}, {.workers = 2}, workers, std::vector<transport::Wiring>(2))
        .plan;
  };
  node.SetMemory(/*free=*/2 * kGiB, /*available=*/117 * kGiB);
  const Plan admitted = admit("b");
  EXPECT_GT(admitted.ranks[0].footprint.weight_bytes, 90 * kGiB);
  const Plan planned = PlanFor(model, std::vector(2, MemoryPerWorker(117 * kGiB, 1)));
  EXPECT_EQ(admitted.ranks[1].shard, planned.ranks[1].shard);
  EXPECT_EQ(admitted.engine.cache_pages, planned.engine.cache_pages);
  EXPECT_THAT([&] { admit("a"); }, FailsWith("does not fit", "has 52.6 GiB"));

  node.Put("proc/self/cgroup", "0::/\n");
  node.Put("proc/self/mountinfo", "30 22 0:26 / /cgroup rw - cgroup2 cgroup2 rw\n");
  node.Put("cgroup/memory.max", std::to_string(80 * kGiB));
  EXPECT_THAT([&] { admit("b"); }, FailsWith("has 72.0 GiB", "to make 3"));
}

}  // namespace
}  // namespace ringlet::coordinator
