// How ranks check their candidates and agree on them, with faults planted in some.
#include "worker/tuning/election.h"

#include <gmock/gmock.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/kernels/cuda/backends.h"
#include "tests/simt/runtime.h"
#include "tests/worker/tiny_model.h"
#include "worker/tuning/survey.h"

namespace ringlet::kernels {
namespace {

using Plant = std::function<void(cuda::CudaBackend&)>;

class ElectionTest : public testing::Test {
 protected:
  struct RankResult {
    Verdicts verdicts;
    KernelChoice choice;
    int trials = 0;
  };

  ElectionTest() {
    model.engine.max_num_batched_tokens = 4;
    model.engine.wire = transport::Wire::kBf16;
  }

  // `plant` is applied to each back end that the last rank has for its trials.
  std::vector<RankResult> Hold(int ranks, std::string_view wishes, const Plant& plant = {},
                               TimePoint deadline = TimePoint::max()) {
    const std::vector<model::Shard> shards = model.Split(ranks);
    std::vector<RankResult> results(ranks);
    const auto make = [] { return MakeGpuBackend(Activations::kMayRound); };
    worker::OnLocalRing(ranks, make, [&](Backend& backend, worker::Collective& ring) {
      const int rank = Index(ring.rank());
      const worker::ShardWeights weights(backend, model.checkpoint(), shards[rank],
                                         transport::AbortSignal());
      const Workload workload = SurveyWorkload(weights, shards[rank], model.engine);
      const auto make_for_trial = [&] {
        ++results[rank].trials;
        std::unique_ptr<Backend> made = make();
        if (plant && rank == ranks - 1) plant(dynamic_cast<cuda::CudaBackend&>(*made));
        return made;
      };
      const worker::Election election(
          {make_for_trial, workload, ParseKernelWishes(wishes), deadline},
          {folder.path() / std::to_string(rank), stamp}, backend);
      results[rank].verdicts = election.verdicts();
      results[rank].choice = election.Hold(ring);
      EXPECT_EQ(dynamic_cast<cuda::CudaBackend&>(backend).choice(), results[rank].choice);
    });
    return results;
  }

  // The tuned ExpertsDown loses one output of its first token.
  static void LoseAnOutput(cuda::CudaBackend& gpu) {
    gpu.ExpertsDown.Wrap([&gpu](auto& kernel, auto hidden, auto& routing, auto& experts, auto y) {
      kernel(hidden, routing, experts, y);
      if (gpu.Tuned(KernelSlot::kExpertsDecode)) gpu.Zero(y.Flat().First(1));
    });
  }

  worker::TinyModel model{model::SynthPreset("tiny-moe")};
  ScratchFolder folder;
  std::string stamp = "first";
};

TEST_F(ElectionTest, ACandidateThatIsWrongOnOneRankIsDroppedByAll) {
  const std::vector<RankResult> ranks = Hold(3, "tuned", LoseAnOutput);
  for (const RankResult& rank : ranks) {
    const Verdict& verdict = rank.verdicts[KernelSlot::kExpertsDecode][KernelCandidate::kTuned];
    EXPECT_EQ(verdict.state,
              &rank == &ranks.back() ? Verdict::State::kFailed : Verdict::State::kSound);
    EXPECT_EQ(ToString(rank.choice),
              "dense-decode=tuned,experts-decode=general,dense-prefill=tuned,experts-prefill=tuned,"
              "attention=tuned,indexer=tuned,launch=tuned");
  }
}

TEST_F(ElectionTest, AFaultThatShowsOnlyWithDependentLaunchDropsThatAlone) {
  const KernelChoice choice = Hold(1, "general,dense-decode=tuned,launch=tuned",
                                   [](cuda::CudaBackend& gpu) {
                                     gpu.Linears.Wrap([&gpu](auto& kernel, auto jobs) {
                                       const bool early = gpu.stream().starts_early();
                                       kernel(jobs);
                                       if (early) gpu.Zero(jobs.front().y.Flat());
                                     });
                                   })
                                  .front()
                                  .choice;
  EXPECT_EQ(choice.of[KernelSlot::kDenseDecode], KernelCandidate::kTuned);
  EXPECT_EQ(choice.of[KernelSlot::kLaunch], KernelCandidate::kGeneral);
}

TEST_F(ElectionTest, VerdictsAreKeptUntilTheProgramChanges) {
  constexpr std::string_view kWishes = "general,experts-decode=auto";
  const RankResult first = Hold(1, kWishes).front();
  const RankResult second = Hold(1, kWishes, LoseAnOutput).front();
  EXPECT_GT(first.verdicts[KernelSlot::kExpertsDecode][KernelCandidate::kTuned].seconds, 0);
  EXPECT_GT(first.trials, 1);
  EXPECT_EQ(second.trials, 1);  // It only asks the device about itself.
  EXPECT_EQ(second.choice, first.choice);
  stamp = "second";
  EXPECT_EQ(Hold(1, kWishes, LoseAnOutput)
                .front()
                .verdicts[KernelSlot::kExpertsDecode][KernelCandidate::kTuned]
                .state,
            Verdict::State::kFailed);
}

TEST_F(ElectionTest, WhatThereWasNoTimeToCheckIsNotUsed) {
  const RankResult late = Hold(1, "auto", {}, Clock::now()).front();
  EXPECT_EQ(late.choice.of, KernelChoice().of);
  EXPECT_THAT(late.verdicts[KernelSlot::kDenseDecode][KernelCandidate::kTuned].why,
              testing::HasSubstr("no time"));
  EXPECT_THAT(late.verdicts[KernelSlot::kDensePrefill][KernelCandidate::kBlockScaled].why,
              testing::HasSubstr("not trained with FP8"));
}

TEST_F(ElectionTest, ACandidateThatFaultsTheDeviceIsPassedOverAtTheNextStart) {
  const Plant fault = [](cuda::CudaBackend& gpu) {
    gpu.ExpertsUp.Wrap([&gpu](auto& kernel, auto&&... arguments) {
      if (gpu.Tuned(KernelSlot::kExpertsDecode)) simt::FaultThisThread(true);
      kernel(arguments...);
    });
  };
  const model::Shard shard = model.Split(1).front();
  const std::unique_ptr<Backend> backend = MakeGpuBackend(Activations::kMayRound);
  const worker::ShardWeights weights(*backend, model.checkpoint(), shard, transport::AbortSignal());
  const Workload workload = SurveyWorkload(weights, shard, model.engine);
  const Tuning tuning{[&] {
                        std::unique_ptr<Backend> made = MakeGpuBackend(Activations::kMayRound);
                        fault(dynamic_cast<cuda::CudaBackend&>(*made));
                        return made;
                      },
                      workload, ParseKernelWishes("general,experts-decode=tuned")};
  const worker::VerdictFile file(folder.path() / "verdicts", stamp);
  EXPECT_THROW(worker::Election(tuning, file, *backend), Error);
  simt::FaultThisThread(false);
  EXPECT_EQ(worker::Election(tuning, file, *backend)
                .verdicts()[KernelSlot::kExpertsDecode][KernelCandidate::kTuned]
                .state,
            Verdict::State::kFailed);
}

// What the file holds during a trial is what a crash or a kill would leave.
TEST_F(ElectionTest, ATrialIsOnRecordAsFailedUntilItEndsAndAPassingErrorIsNoVerdict) {
  const auto on_record = [&] {
    return worker::VerdictFile(folder.path() / "0", stamp)
        .Read()[KernelSlot::kExpertsDecode][KernelCandidate::kTuned];
  };
  Verdict during;
  const RankResult result = Hold(1, "general,experts-decode=tuned", [&](cuda::CudaBackend& gpu) {
                              gpu.ExpertsUp.Wrap([&](auto& kernel, auto&&... arguments) {
                                if (!gpu.Tuned(KernelSlot::kExpertsDecode))
                                  return kernel(arguments...);
                                during = on_record();
                                throw Error("memory is short");
                              });
                            }).front();
  EXPECT_EQ(during.state, Verdict::State::kFailed);
  EXPECT_EQ(on_record().state, Verdict::State::kUntried);
  EXPECT_EQ(result.choice.of[KernelSlot::kExpertsDecode], KernelCandidate::kGeneral);
}

// Each family's own shapes, a drafter's among them.
TEST(Survey, FindsEveryOperationThatHasCandidates) {
  const auto survey = [](worker::TinyModel& model) {
    const model::Shard shard = model.Split(3).front();
    return SurveyWorkload(worker::ShardWeights(model.checkpoint().model(), shard), shard,
                          model.engine);
  };
  for (const char* preset : worker::kFamilyPresets) {
    worker::TinyModel model(model::SynthPreset(preset));
    const Workload workload = survey(model);
    int64_t layers = 0;
    for (const auto& [key, experts] : workload.experts) layers += std::ssize(experts.copies);
    for (const auto& [key, mla] : workload.mla) layers += mla.calls;
    for (const auto& [key, paged] : workload.paged) layers += paged.calls;
    int64_t expected = 0;  // The delta rule has one kernel, and latent experts are two groups.
    const model::Shard shard = model.Split(3).front();
    for (size_t i = 0; const auto& [attention, experts] : model.checkpoint().model().layers) {
      const bool attends = !shard.layers[i++].heads.empty() && !attention.traits().recurrent;
      expected += (attends ? 1 : 0) + (experts.latent > 0 ? 2 : 1);
    }
    EXPECT_EQ(layers, expected) << preset;
    EXPECT_EQ(workload.fp8_inputs, std::string_view(preset).starts_with("tiny-deepseek")) << preset;
  }
  worker::TinyModel drafted(model::SynthPreset("tiny-dspark"), {.with_drafter = true});
  drafted.engine.speculation = {Speculation::Method::kDspark, 2};
  const Workload workload = survey(drafted);
  EXPECT_EQ(workload.experts.size(), 2);
  EXPECT_EQ(workload.index.size(), 3);
  EXPECT_TRUE(workload.fp8_inputs);
}

}  // namespace
}  // namespace ringlet::kernels
