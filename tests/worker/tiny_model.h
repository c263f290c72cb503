#pragma once

#include <iterator>
#include <ranges>

#include <gtest/gtest.h>

#include "coordinator/planner/split.h"
#include "core/hash.h"
#include "core/os/scratch_folder.h"
#include "kernels/cpu/cpu_backend.h"
#include "model/footprint.h"
#include "model/snapshot.h"
#include "model/synth/synth.h"
#include "tests/worker/local_ring.h"
#include "worker/engine/model_runner.h"

namespace ringlet::worker {

using Steps = std::vector<Step>;
using Tokens = std::vector<ScoredToken>;

inline const model::EngineConfig kEngine = {.max_model_len = 128,
                                            .max_num_seqs = 3,
                                            .max_num_batched_tokens = 80,
                                            .cache_pages = 5,
                                            .cache_dtype = DType::kF32,
                                            .wire = transport::Wire::kF32,
                                            .trained_cache = false};

// For log-probabilities from the same F32 formulas, summed in another order. They reach about 30,
// whose last place is 2e-6, through some 20 sums in a row.
inline constexpr double kReordered = 1e-4;

inline constexpr Sampling kFiltered = {.temperature = 3, .top_k = 50, .top_p = 0.9F, .seed = 5};

inline std::unique_ptr<kernels::Backend> MakeCpuBackend() {
  return std::make_unique<kernels::CpuBackend>(2);
}

// Tokens [begin, end) of a text that is the slot's own. Each is scored, and then one is drawn.
inline Step::Run Chunk(int32_t slot, int32_t begin, int32_t end) {
  const auto token = [&](int32_t at) { return static_cast<int32_t>(Mix(slot, at) % 1031); };
  Step::Run run{.slot = slot, .position = begin, .sample = true, .sampling = kFiltered};
  if (begin == 0) run.pages = {4 - slot, slot};
  for (int32_t at = begin; at < end; ++at) run.tokens.push_back(token(at));
  for (int32_t at = begin + 1; at < end; ++at) run.targets.push_back(token(at));
  return run;
}

inline Step::Run Continue(int32_t slot) {
  return {.slot = slot, .sample = true, .sampling = kFiltered};
}

// A full step that crosses a page and needs two passes over the head, a mixed one, and decodes.
inline Steps MixedSteps() {
  return {{1, {Chunk(0, 0, 70), Chunk(1, 0, 10)}},
          {2, {Chunk(1, 10, 13), Continue(0)}},
          {3, {}},
          {4, {Continue(0), Continue(1)}}};
}

inline void ExpectClose(std::span<const ScoredToken> got, std::span<const ScoredToken> expected,
                        double tolerance) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(got[i].id, expected[i].id) << "at " << i;
    ASSERT_NEAR(got[i].logprob, expected[i].logprob, tolerance) << "at " << i;
  }
}

inline constexpr std::array kFamilyPresets = {
    "tiny-llama",        "tiny-qwen2",        "tiny-qwen3",       "tiny-moe",
    "tiny-granitemoe",   "tiny-minimax",      "tiny-deepseek-v3", "tiny-deepseek-v4",
    "tiny-deepseek-v41", "tiny-deepseek-v32", "tiny-glm",         "tiny-glm-flash",
    "tiny-qwen35",       "tiny-qwen35-moe",   "tiny-qwen4",       "tiny-kimi-k3"};

// One for each way in which MTP's layer and its input are made.
inline constexpr std::array kMtpPresets = {
    "tiny-deepseek-v3-mtp", "tiny-deepseek-v4-mtp", "tiny-glm",
    "tiny-glm-flash",       "tiny-qwen35-moe",      "tiny-qwen4"};

// A small model on ranks that are threads.
class TinyModel {
 public:
  explicit TinyModel(const model::SynthModel& synth, const model::CheckpointOptions& options = {})
      : TinyModel([&](const std::filesystem::path& folder) {
          model::WriteSyntheticModel(synth, 1, folder);
          return model::Checkpoint(folder, options);
        }) {}
  // `open` may write the model into the folder that it is given.
  explicit TinyModel(const std::function<model::Checkpoint(const std::filesystem::path&)>& open)
      : checkpoint_(open(folder_.path())) {}

  model::EngineConfig engine = kEngine;
  // Engram's. Any map serves to compare one run with another.
  std::vector<int32_t> token_map = [] {
    std::vector<int32_t> map(1031);
    for (size_t i = 0; i < map.size(); ++i) map[i] = static_cast<int32_t>(i / 2);
    return map;
  }();

  std::function<std::unique_ptr<Drafter>()> make_drafter = [] { return nullptr; };

  const model::Checkpoint& checkpoint() const { return checkpoint_; }

  std::vector<model::Shard> Split(
      int ranks, coordinator::Placement placement = coordinator::Placement::kStriped) const {
    return coordinator::SplitModel(checkpoint_.model(), placement, std::vector<double>(ranks, 1),
                                   engine.exact);
  }

  // Adds pages for a snapshot to the KV cache, and returns them, in no simple order.
  std::vector<int32_t> AddSnapshot() {
    const model::Shard shard = Split(1).front();
    const model::RankSetup rank{checkpoint_.model(), shard, engine, kernels::kCpuLayout};
    engine.snapshot_pages = model::SnapshotPages(model::PartsOf(rank)).value();
    std::vector<int32_t> pages(engine.snapshot_pages);
    for (int32_t& page : std::views::reverse(pages))
      page = static_cast<int32_t>(engine.cache_pages++);
    return pages;
  }

  // Of a back end that Serve has given to a body.
  void ExpectPlannedMemory(const model::Shard& shard, const kernels::Backend& backend) const {
    const model::RankSetup rank{checkpoint_.model(), shard, engine, backend.layout()};
    EXPECT_EQ(backend.allocated_bytes(), model::FootprintOf(rank).device_bytes());
  }

  // Calls body(pass, backend, rank) on each rank once it has loaded.
  void Serve(const std::vector<model::Shard>& shards, const MakeBackend& make_backend,
             const std::function<void(ModelRunner&, kernels::Backend&, int)>& body) const {
    OnLocalRing(static_cast<int>(shards.size()), make_backend,
                [&](kernels::Backend& backend, Collective& ring) {
                  const model::Shard& shard = shards[Index(ring.rank())];
                  const ShardWeights weights(backend, checkpoint_, shard, transport::AbortSignal());
                  ModelRunner pass(
                      {backend, checkpoint_.model(), shard, engine, weights, token_map}, ring,
                      make_drafter());
                  body(pass, backend, Index(ring.rank()));
                });
  }

  // The tokens of all the steps, on which the ranks must agree to the bit.
  Tokens Run(const Steps& steps, const std::vector<model::Shard>& shards,
             const MakeBackend& make_backend = MakeCpuBackend) const {
    std::vector<StepResult> totals(shards.size());
    Serve(shards, make_backend, [&](ModelRunner& pass, kernels::Backend&, int rank) {
      for (const Step& step : steps) {
        const StepResult& result = pass.Run(step);
        EXPECT_EQ(result.number, step.number);
        std::ranges::copy(result.tokens, std::back_inserter(totals[rank].tokens));
        totals[rank].digest = result.digest;
      }
    });
    for (const StepResult& total : totals) {
      ExpectClose(total.tokens, totals.front().tokens, 0);
      EXPECT_EQ(total.digest, totals.front().digest);
    }
    return totals.front().tokens;
  }

 private:
  ScratchFolder folder_;
  model::Checkpoint checkpoint_;
};

}  // namespace ringlet::worker
