#pragma once

#include "coordinator/planner/plan.h"
#include "tests/worker/tiny_model.h"

namespace ringlet::worker {

// Holds a back end's allocations to the planner's own figures, to the byte: for every family, every
// weight format and every setting that adds a buffer, on ranks whose shares differ.
inline void ExpectPlansToBeExact(const MakeBackend& make_backend, bool on_gpu) {
  const auto check = [&](const model::SynthModel& synth, model::EngineConfig engine) {
    TinyModel model(synth, {.with_drafter = engine.speculation.needs_drafter()});
    engine.max_num_seqs = 3;
    const coordinator::PlanOptions options{
        .max_model_len = 128, .max_num_batched_tokens = 70, .engine = engine, .on_gpu = on_gpu};
    const coordinator::Plan plan =
        MakePlan(model.checkpoint().model(), options, std::vector<int64_t>(3, kGiB));
    model.engine = plan.engine;
    std::vector<model::Shard> shards(plan.ranks.size());
    std::ranges::transform(plan.ranks, shards.begin(), &coordinator::RankPlan::shard);
    model.Serve(shards, make_backend, [&](ModelRunner&, kernels::Backend& backend, int rank) {
      EXPECT_EQ(backend.allocated_bytes(), plan.ranks[rank].footprint.device_bytes());
    });
  };
  for (const char* preset : kFamilyPresets) {
    SCOPED_TRACE(preset);
    check(model::SynthPreset(preset), {});
    check(model::SynthPreset(preset), {.cache_dtype = DType::kF32,
                                       .trained_cache = false,
                                       .prefix_cache = false,
                                       .exact = true,
                                       .speculation = {Speculation::Method::kNgram, 3, 2, 3}});
  }
  for (const char* format :
       {"fp8", "fp8-channel", "fp8-tensor", "mxfp4", "mxfp4-csf", "nvfp4", "awq", "exl3"}) {
    SCOPED_TRACE(format);
    check(model::SynthPreset("tiny-deepseek-v41", format), {});
  }
  check(model::SynthPreset("tiny-dspark"), {.speculation = {Speculation::Method::kDspark, 5}});
  for (const char* preset : kMtpPresets) {
    SCOPED_TRACE(preset);
    check(model::SynthPreset(preset),
          {.fp8_cache = true, .speculation = {Speculation::Method::kMtp, 3}});
  }
}

}  // namespace ringlet::worker
