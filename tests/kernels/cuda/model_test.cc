// Whole models on the CUDA back end, against the reference.
#include <cmath>
#include <numeric>

#include "kernels/reference/reference_backend.h"
#include "tests/kernels/cuda/backends.h"
#include "tests/worker/engine/planned_memory.h"
#include "tests/worker/exactness.h"
#include "tests/worker/speculative/drafted_streams.h"

namespace ringlet::kernels {
namespace {

class GpuModelTest : public GpuTest, public testing::WithParamInterface<worker::PresetAndFormat> {
 protected:
  // As the planner does, unless --dtype is float32.
  void TypeActivations() {
    model.engine.activation_dtype =
        model::ActivationDType(model.checkpoint().model(), {}, kCudaLayout);
  }

  worker::TinyModel model{model::SynthPreset(GetParam().first, GetParam().second)};
};

INSTANTIATE_TEST_SUITE_P(Families, GpuModelTest,
                         testing::ValuesIn(std::vector<worker::PresetAndFormat>{
                             {"tiny-llama", ""},
                             {"tiny-qwen2", ""},
                             {"tiny-qwen3", ""},
                             {"tiny-moe", ""},
                             {"tiny-granitemoe", ""},
                             {"tiny-minimax", ""},
                             {"tiny-deepseek-v3", ""},
                             {"tiny-deepseek-v4", ""},
                             {"tiny-deepseek-v41", "mxfp4-csf"},
                             {"tiny-deepseek-v32", ""},
                             {"tiny-glm", ""},
                             {"tiny-glm-flash", ""},
                             {"tiny-qwen35", ""},
                             {"tiny-qwen35-moe", ""},
                             {"tiny-qwen4", ""},
                             {"tiny-kimi-k3", ""},
                             {"tiny-deepseek-v3", "nvfp4"},
                             {"tiny-minimax", "awq"},
                             {"tiny-granitemoe", "fp8-tensor"},
                             {"tiny-deepseek-v3", "fp8-channel"},
                             {"tiny-minimax", "exl3"}}));

// The last steps are recorded and replayed, and those between them have other shapes or filters.
worker::Steps StepsWithReplays() {
  worker::Steps steps = worker::MixedSteps();
  steps.resize(steps.size() + 2, steps.back());
  Step::Run greedy = worker::Continue(0);
  greedy.sampling = {.temperature = 0};
  for (const Step::Run& run : {greedy, greedy, worker::Continue(0)}) steps.push_back({5, {run}});
  steps.push_back({6, {worker::Continue(1), worker::Continue(0)}});
  return steps;
}

float MedianError(const worker::Tokens& got, const worker::Tokens& expected, size_t first,
                  size_t end) {
  std::vector<float> errors(end - first);
  for (size_t i = first; i < end; ++i)
    errors[i - first] = std::fabs(got[i].logprob - expected[i].logprob);
  std::ranges::sort(errors);
  return errors[errors.size() / 2];
}

TEST_P(GpuModelTest, ThreeRanksAgreeWithTheReference) {
  worker::ExpectClose(
      model.Run(StepsWithReplays(), model.Split(3), [] { return MakeGpuBackend(); }),
      model.Run(StepsWithReplays(), model.Split(1), MakeReferenceBackend), worker::kReordered);
}

TEST_P(GpuModelTest, RoundingMovesTheMedianLittle) {
  const worker::Steps steps = {{1, {worker::Chunk(0, 0, 40)}}};
  const worker::Tokens expected = model.Run(steps, model.Split(1), MakeReferenceBackend);
  TypeActivations();
  const worker::Tokens got =
      model.Run(steps, model.Split(1), [] { return MakeGpuBackend(Activations::kMayRound); });
  EXPECT_LT(MedianError(got, expected, 0, got.size() - 1), 0.02);
}

// As the makers of FP8 models run them, it rounds the inputs of a prompt's quantised GEMMs.
std::unique_ptr<Backend> MakeReferenceWithFp8Inputs() {
  std::unique_ptr<Backend> backend = MakeReferenceBackend();
  const auto rounded = [&device = *backend](TypedInput x, int64_t tokens,
                                            const Weight& weight) -> TypedInput {
    if (tokens <= 32 || weight.format.encoding == quant::Encoding::kPlain) return x;
    const quant::RowFormat format{.width = x.cols, .coded = x.cols};
    std::byte* packed = device.AllocateBytes(x.rows * format.bytes());
    const Matrix<float> y = Shaped(device.Allocate<float>(x.rows * x.cols), x.rows, x.cols);
    device.QuantizeRows(x.As<const float>(), format, packed);
    device.DequantizeRows(packed, format, y);
    return y;
  };
  backend->Linear.Wrap([=](auto& kernel, auto x, auto& weight, auto... rest) {
    kernel(rounded(x, x.rows, weight), weight, rest...);
  });
  backend->ExpertsUp.Wrap([=](auto& kernel, auto x, auto& routing, auto& experts, auto... rest) {
    kernel(rounded(x, x.rows, experts[0].up), routing, experts, rest...);
  });
  backend->ExpertsDown.Wrap([=](auto& kernel, auto hidden, auto& routing, auto& experts, auto y) {
    kernel(rounded(hidden, y.rows, experts[0].down), routing, experts, y);
  });
  return backend;
}

// A prompt, a mixed step and replayed decodes. Each is scored, so that one token which is sampled
// otherwise does not change what follows. No two ways of rounding to FP8 agree closely on a random
// model, so those kernels may be twice as far from the truth as the reference is when it rounds.
TEST_P(GpuModelTest, ThreeRanksAgreeWithTheReferenceWithEachSetOfCandidates) {
  worker::Steps steps = {{1, {worker::Chunk(0, 0, 35)}},
                         {2, {worker::Chunk(0, 35, 46), worker::Chunk(1, 0, 9)}}};
  for (int32_t at = 46; at < 49; ++at) {
    steps.push_back({3, {worker::Chunk(0, at, at + 1)}});
    steps.back().runs[0].targets = {at};
  }
  for (Step& step : steps) {
    for (Step::Run& run : step.runs) run.sample = false;
  }
  model.engine.cache_dtype = DType::kBf16;
  const worker::Tokens expected = model.Run(steps, model.Split(1), MakeReferenceBackend);
  const worker::Tokens with_fp8 = model.Run(steps, model.Split(1), MakeReferenceWithFp8Inputs);
  TypeActivations();
  for (const std::string_view wishes : {"tuned", "block-scaled"}) {
    const worker::Tokens got =
        model.Run(steps, model.Split(3), [&] { return MakeGpuBackend(wishes, 2); });
    for (const auto& [first, end] : {std::pair<size_t, size_t>(0, 34), {34, got.size()}}) {
      const float allowed =
          0.02F + (wishes == "tuned" ? 0 : 2 * MedianError(with_fp8, expected, first, end));
      EXPECT_LT(MedianError(got, expected, first, end), allowed) << wishes << " from " << first;
    }
  }
}

// Emulation is slow, so each ring is tried either alone or busy, and all sizes only on two models.
TEST_P(GpuModelTest, InExactModeNothingButTheTokensDecidesTheBits) {
  model.engine.exact = model.engine.trained_cache = true;
  TypeActivations();
  const auto run = [&](int ranks, bool busy) {
    return worker::OutputsOfOne(
        model, model.Split(ranks), [] { return MakeGpuBackend(Activations::kMayRound); }, 6, busy);
  };
  const worker::Tokens expected = run(1, /*busy=*/false);
  const std::string_view preset = GetParam().first;
  const bool all_sizes = preset == "tiny-moe" || preset == "tiny-deepseek-v41";
  for (int ranks = 1; ranks <= 8; ++ranks) {
    if (!all_sizes && ranks != 3) continue;
    EXPECT_EQ(run(ranks, /*busy=*/ranks % 2 == 1), expected) << ranks;
  }
}

void ExpectDraftsAgree(worker::TinyModel& model, const Sampling& sampling, int count) {
  const worker::DraftedStreams got(model, 1, [] { return MakeGpuBackend(); }, sampling, count);
  const worker::DraftedStreams expected(model, 1, MakeReferenceBackend, sampling, count);
  for (int slot = 0; slot < 2; ++slot)
    worker::ExpectClose(got.sampled[slot], expected.sampled[slot], worker::kReordered);
  EXPECT_EQ(got.total, expected.total);
  EXPECT_GT(got.total.accepted, 0);
}

TEST_F(GpuTest, DsparkDraftsAsOnTheReference) {
  worker::TinyModel model(model::SynthPreset("tiny-dspark"), {.with_drafter = true});
  model.engine.speculation = {Speculation::Method::kDspark, 2};
  const Sampling hot{.temperature = 8, .seed = 2};
  ExpectDraftsAgree(model, hot, 9);
}

TEST_F(GpuTest, MtpDraftsAsOnTheReference) {
  for (const char* preset : {"tiny-glm-flash", "tiny-qwen4"}) {
    worker::TinyModel model(model::SynthPreset(preset), {.with_drafter = true});
    model.engine.speculation = {Speculation::Method::kMtp, 2};
    ExpectDraftsAgree(model, {.temperature = 8, .seed = 2}, 9);
  }
}

// Rows are idle where prompt lookup finds nothing, and where 18 or 9 are padded to a bucket.
TEST_F(GpuTest, IdleRowsChangeNothing) {
  const Sampling repeating{.temperature = 0, .frequency_penalty = -3};
  for (const char* preset : {"tiny-moe", "tiny-deepseek-v4", "tiny-deepseek-v41", "tiny-qwen35"}) {
    worker::TinyModel model(model::SynthPreset(preset));
    model.engine.speculation = {Speculation::Method::kNgram, 8, 1, 2};
    ExpectDraftsAgree(model, repeating, 12);
  }
}

// A value that is all but halfway between two of FP8's may round either way.
TEST_F(GpuTest, AnFp8CacheAgreesWithTheReferenceInTheMedian) {
  const worker::Steps steps = {{1, {worker::Chunk(0, 0, 36)}}, {2, {worker::Chunk(0, 36, 40)}}};
  for (const char* preset : {"tiny-moe", "tiny-qwen4", "tiny-glm"}) {
    worker::TinyModel model(model::SynthPreset(preset));
    model.engine.fp8_cache = true;
    const worker::Tokens expected = model.Run(steps, model.Split(1), MakeReferenceBackend);
    const worker::Tokens got = model.Run(steps, model.Split(3), [] { return MakeGpuBackend(); });
    EXPECT_LT(MedianError(got, expected, 0, got.size()), worker::kReordered) << preset;
  }
}

TEST_F(GpuTest, OverlappedHalvesAgreeWithTheReference) {
  for (const char* preset : {"tiny-minimax", "tiny-deepseek-v41", "tiny-glm-flash"}) {
    worker::TinyModel model(model::SynthPreset(preset));
    model.engine.least_owned_rows = model.engine.least_overlapped_rows = 1;
    const worker::Steps steps = {{1, {worker::Chunk(0, 0, 36)}}, {2, {worker::Continue(0)}}};
    worker::ExpectClose(model.Run(steps, model.Split(3), [] { return MakeGpuBackend(); }),
                        model.Run(steps, model.Split(1), MakeReferenceBackend), worker::kReordered);
  }
}

// In exact mode, so that a value which was rounded twice, or changed on a link, would show.
TEST_F(GpuTest, TypedActivationsChangeNoBit) {
  worker::TinyModel model(model::SynthPreset("tiny-deepseek-v41"));
  model.engine.exact = true;
  const auto run = [&](int ranks) {
    return model.Run({{1, {worker::Chunk(0, 0, 36)}}}, model.Split(ranks),
                     [] { return MakeGpuBackend(Activations::kMayRound); });
  };
  const worker::Tokens expected = run(1);
  model.engine.activation_dtype = DType::kBf16;
  model.engine.least_owned_rows = model.engine.least_overlapped_rows = 1;
  EXPECT_EQ(run(3), expected);
}

// The decodes are replayed, while what steers them changes.
TEST_F(GpuTest, LogitsProcessingTopLogprobsSnapshotsAndExpertCountsAgreeWithTheReference) {
  worker::TinyModel model(model::SynthPreset("tiny-deepseek-v41"));
  Step::Run prefix = worker::Chunk(0, 0, kPageTokens);
  prefix.save = model.AddSnapshot();
  prefix.save_at = kPageTokens;
  Step::Run resumed = worker::Chunk(1, kPageTokens, kPageTokens + 2);
  resumed.pages = {4, 1};
  resumed.restore = prefix.save;
  resumed.penalties =
      std::vector<std::pair<int32_t, PenaltyState>>({{3, {.bias = 40, .in_prompt = true}},
                                                     {700, {.bias = 41}},
                                                     {1030, {.bias = 90, .stops = true}}});
  worker::Steps steps = {{1, {prefix}}, {2, {resumed}}};
  steps.resize(8, {3, {worker::Continue(1)}});
  for (Step& step : std::span(steps).subspan(1)) {
    step.runs[0].sampling = {.temperature = 0,
                             .repetition_penalty = 1.1F,
                             .frequency_penalty = 2,
                             .min_length = kPageTokens + 8,
                             .biased = true};
    step.runs[0].top_logprobs = 5;
  }

  const auto run = [&](const worker::MakeBackend& make_backend) {
    std::pair<worker::Tokens, std::vector<std::vector<int64_t>>> seen;
    model.Serve(model.Split(1), make_backend, [&](worker::ModelRunner& pass, Backend&, int) {
      for (const Step& step : steps) {
        pass.Launch(step, /*counts_experts=*/true);
        const StepResult& result = pass.Collect();
        std::ranges::copy(result.top_logprobs, std::back_inserter(seen.first));
        std::ranges::copy(result.tokens, std::back_inserter(seen.first));
      }
      seen.second = pass.expert_tokens();
    });
    return seen;
  };
  const auto [tokens, assignments] = run([] { return MakeGpuBackend(); });
  const auto [wanted_tokens, wanted_assignments] = run(MakeReferenceBackend);
  worker::ExpectClose(tokens, wanted_tokens, worker::kReordered);
  EXPECT_EQ(tokens.back().id, 1030);
  EXPECT_NE(tokens.end()[-7].id, 1030);
  EXPECT_EQ(assignments, wanted_assignments);
  EXPECT_GE(std::accumulate(assignments.back().begin(), assignments.back().end(), int64_t{0}),
            kPageTokens + 8);
}

// Eleven ranks leave some with no head, no channel and no token.
TEST_F(GpuTest, RanksWithNothingToDoAgree) {
  for (const char* preset : {"tiny-moe", "tiny-deepseek-v3"}) {
    const worker::TinyModel model(model::SynthPreset(preset));
    const worker::Steps steps = {{1, {worker::Chunk(0, 0, 3)}}, {2, {worker::Continue(0)}}};
    worker::ExpectClose(model.Run(steps, model.Split(11, coordinator::Placement::kWhole),
                                  [] { return MakeGpuBackend(); }),
                        model.Run(steps, model.Split(1), MakeReferenceBackend), worker::kReordered);
  }
}

TEST_F(GpuTest, APlanIsWhatTheWorkersAllocate) {
  worker::ExpectPlansToBeExact([] { return MakeGpuBackend(); }, /*on_gpu=*/true);
}

TEST_F(GpuTest, EveryOperationHasAKernel) {
  EXPECT_EQ(MakeGpuBackend()->unbound(), std::vector<std::string_view>{});
}

}  // namespace
}  // namespace ringlet::kernels
