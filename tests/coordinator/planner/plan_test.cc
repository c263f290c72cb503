#include "coordinator/planner/plan.h"

#include <algorithm>
#include <numeric>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "coordinator/planner/misfit.h"
#include "core/units.h"
#include "tests/support/draw.h"
#include "tests/support/errors.h"

namespace ringlet::coordinator {
namespace {

using testing::Each;
using testing::UnorderedElementsAre;

struct Shape {
  int64_t hidden = 512;
  int64_t layers = 2;
  int64_t heads = 8;
  int64_t kv_heads = 4;
  int64_t head_dim = 128;
  int64_t experts = 8;
  int64_t channels = 1024;
  int64_t vocabulary = 8000;
  int64_t block = 1;  // Of the weight format, along rows and columns.
};

model::ModelDescription ModelOf(const Shape& s) {
  model::ModelDescription model = model::Describe(model::Config::Parse(
      fmt::format(R"({{"model_type": "qwen3_moe", "hidden_size": {}, "num_hidden_layers": {},
          "num_attention_heads": {}, "num_key_value_heads": {}, "head_dim": {}, "num_experts": {},
          "moe_intermediate_size": {}, "vocab_size": {}, "num_experts_per_tok": 1,
          "max_position_embeddings": 65536}})",
                  s.hidden, s.layers, s.heads, s.kv_heads, s.head_dim, s.experts, s.channels,
                  s.vocabulary),
      "config.json"));
  for (model::TensorSpec& tensor : model.tensors) {
    if (s.block == 1 || tensor.flat()) continue;
    const auto block = static_cast<int32_t>(s.block);
    tensor.format = {.encoding = quant::Encoding::kFp8, .block_rows = block, .block_cols = block};
  }
  return model;
}

Shape DrawShape() {
  const int64_t kv_heads = Between(1, 9);
  return {.layers = Between(1, 5),
          .heads = kv_heads * Between(1, 8),
          .kv_heads = kv_heads,
          .head_dim = 8 * Between(1, 16),
          .experts = Between(1, 12),
          .channels = Between(1, 3000),
          .vocabulary = Between(1, 5000),
          .block = OneOf({1, 1, 32, 48, 128})};
}

Placement DrawPlacement() { return OneOf({Placement::kStriped, Placement::kWhole}); }

std::vector<model::Shard> SplitEqually(const Shape& shape, int64_t ranks,
                                       Placement placement = Placement::kStriped) {
  return SplitModel(ModelOf(shape), placement, std::vector<double>(ranks, 1));
}

template <class Measure>
std::vector<int64_t> ByRank(const std::vector<model::Shard>& shards, Measure measure) {
  std::vector<int64_t> values(shards.size());
  std::transform(shards.begin(), shards.end(), values.begin(), measure);
  return values;
}

int64_t Spread(const std::vector<int64_t>& values) {
  return std::ranges::max(values) - std::ranges::min(values);
}

// Whether the ranks' extents, in some order, follow each other from 0 to `size`, and are cut on
// units.
template <class Select>
bool Tile(std::vector<model::Shard> shards, int64_t size, int64_t unit, Select select) {
  std::ranges::sort(shards, {}, [&](const model::Shard& shard) {
    return std::pair(select(shard).begin, select(shard).end);
  });
  int64_t edge = 0;
  for (const model::Shard& shard : shards) {
    const auto [begin, end] = select(shard);
    if (begin != edge || end < begin || (end % unit != 0 && end != size)) return false;
    edge = end;
  }
  return edge == size;
}

void CheckHeads(const model::LayerShard& layer, int64_t group) {
  std::vector<int64_t> read;
  for (int64_t head = layer.heads.begin; head < layer.heads.end; head++) {
    if (head == layer.heads.begin || head % group == 0) read.push_back(head / group);
  }
  std::vector<int64_t> held(layer.kv_heads.size());
  std::iota(held.begin(), held.end(), layer.kv_heads.begin);
  RC_ASSERT(read == held);
  for (int64_t kv = layer.counted_kv_heads.begin; kv < layer.counted_kv_heads.end; ++kv) {
    RC_ASSERT(layer.kv_heads.contains(kv));
  }
}

TEST(SplitModel, EveryUnitHasOneCountedOwner) {
  EXPECT_TRUE(rc::check([] {
    const Shape shape = DrawShape();
    const model::ModelDescription model = ModelOf(shape);
    const Placement placement = DrawPlacement();
    std::vector<double> shares(Between(1, 16));
    const int64_t largest = OneOf({1, 3, 1'000'000'000});
    for (double& share : shares) share = static_cast<double>(Between(1, largest));
    const std::vector<model::Shard> shards = SplitModel(model, placement, shares);

    RC_ASSERT(shards.size() == shares.size());
    RC_ASSERT(Tile(shards, shape.vocabulary, kVocabularyUnit,
                   [](const model::Shard& s) { return s.vocabulary; }));
    for (int64_t i = 0; i < shape.layers; ++i) {
      RC_ASSERT(
          Tile(shards, shape.heads, 1, [&](const model::Shard& s) { return s.layers[i].heads; }));
      RC_ASSERT(Tile(shards, shape.kv_heads, 1,
                     [&](const model::Shard& s) { return s.layers[i].counted_kv_heads; }));
      for (const model::Shard& shard : shards)
        CheckHeads(shard.layers[i], shape.heads / shape.kv_heads);
      const int64_t unit = placement == Placement::kWhole ? shape.channels : kChannelUnit;
      for (int64_t e = 0; e < shape.experts; ++e) {
        RC_ASSERT(Tile(shards, shape.channels, unit,
                       [&](const model::Shard& s) { return s.layers[i].experts[e]; }));
      }
    }
    for (const model::TensorSpec& tensor : model.tensors) {
      for (const model::Shard& shard : shards) {
        const Region r = model::RegionOf(tensor, shard);
        if (r.rows * r.cols == 0 || tensor.flat()) continue;
        RC_ASSERT(r.first_row % shape.block + r.first_col % shape.block == 0);
        RC_ASSERT(r.rows % shape.block == 0 || r.first_row + r.rows == tensor.rows);
        RC_ASSERT(r.cols % shape.block == 0 || r.first_col + r.cols == tensor.cols);
      }
    }
  }));
}

TEST(SplitModel, EqualSharesDifferByOneUnitOverTheWholeModel) {
  EXPECT_TRUE(rc::check([] {
    Shape shape = DrawShape();
    shape.block = 1;
    shape.channels = RoundUp(shape.channels, kChannelUnit);
    const Placement placement = DrawPlacement();
    const std::vector<model::Shard> shards = SplitEqually(shape, Between(1, 16), placement);
    const std::vector<int64_t> heads = ByRank(shards, [](const model::Shard& shard) {
      int64_t sum = 0;
      for (const model::LayerShard& layer : shard.layers) sum += layer.heads.size();
      return sum;
    });
    const std::vector<int64_t> channels = ByRank(shards, [](const model::Shard& shard) {
      int64_t sum = 0;
      for (const model::LayerShard& layer : shard.layers) {
        for (const Extent<Channels>& extent : layer.experts) sum += extent.size();
      }
      return sum;
    });
    RC_ASSERT(Spread(heads) <= 1);
    RC_ASSERT(Spread(channels) <= (placement == Placement::kWhole ? shape.channels : kChannelUnit));
  }));
}

int64_t LastExpert(const model::Shard& shard) { return shard.layers.back().experts.back().size(); }
TEST(SplitModel, RanksTakeTurnsAtHoldingTwoKvHeads) {
  const auto shards = SplitEqually({.layers = 6, .heads = 24, .kv_heads = 2}, 3);
  EXPECT_EQ(ByRank(shards,
                   [](const model::Shard& shard) {
                     int64_t held = 0;
                     for (const model::LayerShard& layer : shard.layers)
                       held += layer.kv_heads.size();
                     return held;
                   }),
            std::vector<int64_t>(3, 8));
}

int64_t LastHeads(const model::Shard& shard) { return shard.layers.back().heads.size(); }

TEST(SplitModel, ShapesThatOtherEnginesRefuse) {
  auto shards = SplitEqually({.channels = 2304, .vocabulary = 129'280, .block = 128}, 4);
  EXPECT_THAT(ByRank(shards, LastExpert), UnorderedElementsAre(640, 640, 512, 512));
  EXPECT_THAT(ByRank(shards, [](const model::Shard& s) { return s.vocabulary.size() / 128; }),
              UnorderedElementsAre(253, 253, 252, 252));

  shards = SplitEqually({.heads = 64, .kv_heads = 8, .channels = 2304, .block = 128}, 3);
  EXPECT_THAT(ByRank(shards, LastExpert), Each(768));
  EXPECT_THAT(ByRank(shards, LastHeads), UnorderedElementsAre(22, 21, 21));

  shards = SplitEqually({.experts = 256, .channels = 2048, .block = 128}, 3);
  EXPECT_THAT(ByRank(shards, LastExpert), UnorderedElementsAre(768, 640, 640));

  shards = SplitEqually({.heads = 28, .kv_heads = 4, .channels = 1536, .block = 128}, 8);
  EXPECT_THAT(ByRank(shards, LastExpert),
              UnorderedElementsAre(256, 256, 256, 256, 128, 128, 128, 128));
  EXPECT_THAT(ByRank(shards, LastHeads), UnorderedElementsAre(4, 4, 4, 4, 3, 3, 3, 3));
}

TEST(MakePlan, TheContextIsTheLongestThatFitsUnlessItWasAskedFor) {
  const model::ModelDescription model = ModelOf({});
  const std::vector<int64_t> ample(2, 100 * kGiB);
  EXPECT_EQ(MakePlan(model, {}, ample).engine.max_model_len, 65536);

  const Plan asked = MakePlan(model, {.cache_tokens = 40'000}, ample);
  const std::vector<int64_t> tight(2, asked.ranks[0].footprint.peak_bytes());
  EXPECT_EQ(MakePlan(model, {}, tight).engine.max_model_len, 40'000);
  EXPECT_FALSE(MakePlan(model, {.max_model_len = 40'001}, tight).fits());
}

TEST(MakePlan, TheKvCacheTakesWhatIsLeftOfAGpuAndHalfOfThatOnACpu) {
  const model::ModelDescription model = ModelOf({});
  const std::vector<int64_t> memory(2, 20 * kGiB);
  const auto share = [&](const PlanOptions& options) {
    return 1.0 * MakePlan(model, options, memory).ranks[0].footprint.peak_bytes() / memory[0];
  };
  EXPECT_NEAR(share({.on_gpu = true}), 1, 0.001);
  EXPECT_NEAR(share({}), 0.5, 0.01);
  EXPECT_NEAR(share({.on_gpu = true, .driver_pools_memory = true}), 0.5, 0.001);
  EXPECT_EQ(MakePlan(model, {.cache_bytes = kGiB}, memory).engine.cache_pages,
            kGiB / (kPageTokens * 2 * 2 * 2 * 128 * 2));  // Layers, heads, K and V, BF16.
}

TEST(MakePlan, ALargerGpuRunsMoreSequencesUnlessThatCostsContext) {
  const model::ModelDescription model = ModelOf({.vocabulary = 1 << 20});
  const auto plan = [&](const PlanOptions& options, int64_t memory) {
    return MakePlan(model, options, {{memory}});
  };
  EXPECT_EQ(plan({}, 100 * kGiB).engine.max_num_seqs, 32);
  EXPECT_EQ(plan({.on_gpu = true}, 20 * kGiB).engine.max_num_seqs, 32);
  EXPECT_EQ(plan({.on_gpu = true}, 100 * kGiB).engine.max_num_seqs, 128);
  EXPECT_EQ(plan({.max_num_seqs = 4, .on_gpu = true}, 100 * kGiB).engine.max_num_seqs, 4);
  const PlanOptions full{.cache_tokens = 20'000'000, .on_gpu = true};
  const int64_t needed = plan(full, 100 * kGiB).ranks[0].footprint.peak_bytes();
  EXPECT_EQ(plan(full, needed - 1).engine.max_num_seqs, 64);
}

TEST(MakePlan, SharesAreEqualAsFarAsMemoryAllows) {
  const model::ModelDescription model = ModelOf({.experts = 512});  // 3 GiB
  const auto plan = [&](int64_t small) { return MakePlan(model, {}, {{4 * kGiB, small}}); };
  const auto ratio = [](const Plan& p) {
    return 1.0 * p.ranks[0].footprint.weight_bytes / p.ranks[1].footprint.weight_bytes;
  };
  EXPECT_NEAR(ratio(plan(2 * kGiB)), 1, 0.01);
  EXPECT_TRUE(plan(kGiB).fits());
  EXPECT_NEAR(ratio(plan(kGiB)), 2.4, 0.2);
}

TEST(MakePlan, ANearMissOnUnequalNodesIsReportedAsOne) {
  const Plan plan = MakePlan(ModelOf({.experts = 512}), {}, {{2560 * kMiB, 512 * kMiB}});
  EXPECT_FALSE(plan.fits());
  for (const RankPlan& rank : plan.ranks) EXPECT_LT(rank.shortfall_bytes(), rank.memory_bytes / 10);
}

TEST(MakePlan, RefusesContradictoryOptions) {
  const auto planning = [](const PlanOptions& options) {
    return [=] { MakePlan(ModelOf({}), options, {{kGiB}}); };
  };
  EXPECT_THAT(planning({.max_model_len = 65537}), FailsWith("only 65536 positions"));
  EXPECT_THAT(planning({.max_model_len = 100, .cache_tokens = 99}), FailsWith("--kv-cache-tokens"));
}

// The number after `words`, which must be in the text.
int64_t NumberAfter(const std::string& text, const char* words) {
  return std::stoll(text.substr(text.find_first_of("0123456789", text.find(words))));
}

TEST(ExplainMisfit, EveryRemedyFits) {
  int shortened = 0;
  int enlarged = 0;
  EXPECT_TRUE(rc::check([&] {
    const model::ModelDescription model = ModelOf(DrawShape());
    PlanOptions options{.placement = DrawPlacement()};
    if (Between(0, 1) == 1) options.max_model_len = Between(2, 65536);
    if (Between(0, 1) == 1)
      options.cache_tokens = options.max_model_len.value_or(2) + Between(0, 9999);
    std::vector<int64_t> memory(Between(1, 4), Between(70, 200) * kMiB);
    memory.back() += Between(0, 1) * Between(0, 50) * kMiB;
    const Plan plan = MakePlan(model, options, memory);
    RC_PRE(!plan.fits());

    const std::string text = ExplainMisfit(options, plan, FindRemedies(model, options, plan));
    const auto says = [&](const char* words) { return text.find(words) != std::string::npos; };
    RC_LOG(text);
    if (says("lower")) {
      ++shortened;
      PlanOptions lower = options;
      if (says("--max-model-len")) lower.max_model_len = NumberAfter(text, "lower");
      if (says("--kv-cache-tokens")) lower.cache_tokens = NumberAfter(text, "lower");
      RC_ASSERT(MakePlan(model, lower, memory).fits());
    }
    if (says("add nodes")) {
      ++enlarged;
      const int64_t size = memory.at(NumberAfter(text, "rank"));
      memory.resize(NumberAfter(text, "add nodes"), size);
      RC_ASSERT(MakePlan(model, options, memory).fits());
    }
  }));
  EXPECT_GT(std::min(shortened, enlarged), 10);
}

}  // namespace
}  // namespace ringlet::coordinator
