// The candidates against the reference, on shapes that reach each of their paths.
#include <numeric>

#include "kernels/check/random_matrix.h"
#include "kernels/check/trials.h"
#include "tests/kernels/agreement.h"
#include "tests/kernels/cuda/backends.h"

namespace ringlet::kernels {
namespace {

using Encoding = quant::Encoding;

constexpr quant::WeightFormat kTunedFormats[] = {
    {DType::kBf16},
    {.encoding = Encoding::kFp8, .block_rows = 32, .block_cols = 32, .e8m0_scales = true},
    {.encoding = Encoding::kFp8, .block_rows = 128, .block_cols = 128, .e8m0_scales = true},
    {.encoding = Encoding::kFp8, .block_rows = 128, .block_cols = 128},
    {.encoding = Encoding::kMxfp4},
    {.encoding = Encoding::kMxfp4Csf},
    {.encoding = Encoding::kNvfp4}};

// Values are exact in BF16, and their groups differ in size. The reference rounds them to FP8, by
// the KV cache's own rule, where the kernel is meant to. So only the order of the sums differs.
class TunedGemmTest : public GpuTest, public testing::WithParamInterface<KernelCandidate> {
 protected:
  bool RoundsToFp8(const quant::WeightFormat& format, int64_t tokens) const {
    return GetParam() == KernelCandidate::kBlockScaled && format.encoding != Encoding::kPlain &&
           format.encoding != Encoding::kNvfp4 && tokens > 32;
  }

  static TypedOutput Input(Rig& rig, int64_t rows, int64_t cols, bool fp8,
                           bool fp8_for_both = false) {
    Floats values = rig.Next(rows * cols);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] =
          Bf16ToFloat(FloatToBf16(std::ldexp(values[i], -static_cast<int>(i % cols / 32 % 3))));
    const quant::RowFormat format{.width = cols, .coded = cols};
    std::vector<std::byte> packed(format.bytes());
    const bool rounds = fp8_for_both || (fp8 && rig.backend.queue() == nullptr);
    for (int64_t r = 0; rounds && r < rows; ++r) {
      PackRow(format, &values[r * cols], packed.data());
      UnpackRow(format, packed.data(), &values[r * cols]);
    }
    return rig.Typed(Shaped(rig.backend.Store<float>(values), rows, cols));
  }

  // `allowed` is a share of the largest output. Grids are sized for `multiprocessors`.
  void Expect(double allowed, int multiprocessors, const std::function<Floats(Rig&)>& operation,
              const CudaSizes& sizes = kTestSizes) {
    ReferenceBackend reference;
    Rig theirs{reference};
    const Floats expected = operation(theirs);
    double largest = 0;
    for (const float value : expected) largest = std::max<double>(largest, std::fabs(value));
    const std::unique_ptr<Backend> backend =
        MakeGpuBackend(NameOf(GetParam()), multiprocessors, sizes);
    Rig ours{.backend = *backend,
             .activation_dtype = cases_++ % 2 == 0 ? DType::kBf16 : DType::kF32};
    const Floats got = operation(ours);
    ASSERT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_NEAR(got[i], expected[i], allowed * largest) << i;
  }

  static constexpr double kReordered = 0x1p-15;
  static constexpr double kBf16Output = 0x1p-7;

 private:
  int cases_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Candidates, TunedGemmTest,
                         testing::Values(KernelCandidate::kTuned, KernelCandidate::kBlockScaled));

TEST_P(TunedGemmTest, Linear) {
  struct Shape {
    int64_t rows, outputs, inputs;
    int multiprocessors;
  };
  // Decode: split sums, several windows and pieces, a ragged end. Prefill: a whole tile, ragged
  // ones, and more stages than the ring has.
  for (const Shape shape : {Shape{1, 40, 2200, 48}, Shape{13, 19, 1130, 48}, Shape{3, 150, 72, 1},
                            Shape{128, 20, 320, 1}, Shape{37, 270, 96, 1}, Shape{135, 17, 24, 1}}) {
    for (const quant::WeightFormat& format : kTunedFormats) {
      SCOPED_TRACE(fmt::format("{} rows of format {}", shape.rows, &format - kTunedFormats));
      const RandomMatrix matrix(format, shape.outputs, shape.inputs, shape.rows);
      Expect(kReordered, shape.multiprocessors, [&](Rig& rig) {
        const TypedOutput x =
            Input(rig, shape.rows, matrix.cols(), RoundsToFp8(format, shape.rows));
        const Matrix<float> y = rig.Output(shape.rows, matrix.rows());
        const bool plain = shape.rows == 128;
        rig.backend.Linear(x, matrix.On(rig.backend), rig.Vector(plain ? 0 : y.cols),
                           plain ? 1 : 0.5F, y);
        return rig.Fetch(y.Flat());
      });
    }
  }
}

TEST_P(TunedGemmTest, GroupedLinear) {
  const RandomMatrix matrix(kTunedFormats[1], 32, 128, 1);
  for (const int64_t rows : {9, 41}) {
    Expect(kBf16Output, 1, [&](Rig& rig) {
      const DType dtype = std::exchange(rig.activation_dtype, DType::kF32);
      const TypedOutput x = Input(rig, rows, 384, RoundsToFp8(matrix.format(), rows));
      rig.activation_dtype = dtype;
      const int64_t carried = rows == 9 ? 8 : 0;
      const TypedOutput y = rig.Typed(rig.Output(rows, 64 + 2 * carried));
      const Weight weight = matrix.On(rig.backend);
      rig.backend.GroupedLinear(
          x.As<float>(),
          rig.Groups({{weight, 128, 0, carried}, {weight, 0, 32 + carried, carried}}), y);
      return rig.Fetch(rig.Widened(y).Flat());
    });
  }
}

// One expert has no channel here, and the shared one has a format of its own.
TEST_P(TunedGemmTest, Experts) {
  constexpr int64_t kHidden = 288;
  constexpr int64_t kWidest = 160;
  for (const quant::WeightFormat& format : kTunedFormats) {
    const bool plain = format.encoding == Encoding::kPlain;
    const bool mixed = format.encoding == Encoding::kNvfp4;  // Only the shared one rounds.
    const int64_t many = format.encoding == Encoding::kMxfp4 ? 131 : 33;
    for (const int64_t tokens : {int64_t{1}, int64_t{10}, many}) {
      SCOPED_TRACE(fmt::format("{} tokens of format {}", tokens, &format - kTunedFormats));
      const std::array<int64_t, 4> channels = {kWidest, 0, plain ? 23 : 32, 32};
      const auto operation = [&](Rig& rig, bool up) {
        std::vector<Expert> table;
        for (const int64_t& count : channels) {
          const auto weight = [&](int64_t rows, int64_t cols) {
            const bool shared = &count == &channels.back() && !plain;
            if (count == 0) return rig.backend.AllocateWeight(format, rows, cols);
            return RandomMatrix(shared ? kTunedFormats[1] : format, rows, cols, ++rig.seed)
                .On(rig.backend);
          };
          table.push_back({weight(count, kHidden), weight(count, kHidden), weight(kHidden, count)});
        }
        const ExpertTable experts = rig.Experts(table, /*last_is_shared=*/true);
        const Routing routing = rig.RoutingFor(4, 3 * tokens);
        rig.backend.Route({.score = Router::Score::kSoftmax, .top_k = 2, .shared_expert = true},
                          {rig.Input(tokens, 3)}, routing, rig.backend.Allocate<uint64_t>(1));
        if (!up) {
          const Matrix<float> y = rig.Output(tokens, kHidden);
          rig.backend.ExpertsDown(
              Input(rig, 3 * tokens, kWidest, RoundsToFp8(format, tokens), mixed), routing, experts,
              y);
          return rig.Fetch(y.Flat());
        }
        const TypedOutput hidden = rig.Typed(rig.Output(3 * tokens, kWidest));
        rig.backend.ExpertsUp(Input(rig, tokens, kHidden, RoundsToFp8(format, tokens), mixed),
                              routing, experts, {4}, hidden);
        const Floats all = rig.Fetch(rig.Widened(hidden).Flat());
        Floats own;
        for (const float* row = all.data();
             const auto& assignment : rig.Fetch(routing.assignments)) {
          own.insert(own.end(), row, row + channels[assignment.expert]);
          row += kWidest;
        }
        return own;
      };
      const int multiprocessors = tokens == 1 ? 48 : 1;
      Expect(kBf16Output, multiprocessors, std::bind(operation, std::placeholders::_1, true));
      // A prompt's rows have room for one tile of outputs at a time.
      Expect(tokens > 32 ? kBf16Output : kReordered, multiprocessors,
             std::bind(operation, std::placeholders::_1, false),
             {3 * tokens * (tokens > 32 ? 900 : 1200), 0});
    }
  }
}

// Both kernels add a row's terms in the same order. Scratch memory takes the experts in two passes.
TEST_F(GpuTest, TunedExl3PrefillHasTheGeneralKernelsBits) {
  const auto run = [](std::string_view wishes) {
    const std::unique_ptr<Backend> backend = MakeGpuBackend(wishes, 1, {100'000, 0});
    if (wishes == "general") backend->KeepInvariant();
    Rig rig{*backend};
    const auto weight = [&](int format, int64_t rows, int64_t cols) {
      return RandomMatrix(kTypicalFormats[format].format, rows, cols, ++rig.seed).On(*backend);
    };
    const Matrix<float> x = rig.Input(121, 96);
    const Matrix<float> dense = rig.Output(x.rows, 300);
    backend->Linear(x, weight(6, dense.cols, 96), rig.Vector(dense.cols), 0.5F, dense);
    const ExpertTable experts =
        rig.Experts({{weight(4, 128, 96), weight(7, 128, 96), weight(4, 96, 128)},
                     {weight(1, 32, 96), weight(1, 32, 96), weight(1, 96, 32)},
                     {weight(4, 40, 96), weight(4, 40, 96), weight(4, 96, 40)}});
    const Routing routing = rig.RoutingFor(3, 2 * 60);
    backend->Route({Router::Score::kSoftmax, 2}, {rig.Input(60, 3)}, routing,
                   backend->Allocate<uint64_t>(1));
    const Matrix<float> hidden = rig.Output(2 * 60, 128);
    const Matrix<float> y = rig.Output(60, 96);
    backend->ExpertsUp(x.Top(60), routing, experts, {4}, hidden);
    backend->ExpertsDown(hidden, routing, experts, y);
    return std::pair(rig.Fetch(dense.Flat()), rig.Fetch(y.Flat()));
  };
  EXPECT_EQ(run("tuned"), run("general"));
}

void ExpectTrialsAgree(const Workload& workload, KernelSlot slot, int multiprocessors) {
  const std::vector<TrialMaker> makers = TrialsOf(workload, slot, multiprocessors);
  ASSERT_FALSE(makers.empty());
  for (const TrialMaker& make : makers) {
    const auto results = [&](Backend& backend) {
      const Trial trial = make(backend);
      trial.prepare();
      trial.run(0);
      return std::pair(trial.exact, trial.read());
    };
    const auto [exact, expected] = results(*MakeReferenceBackend());
    const Trial::Rows got = results(*MakeGpuBackend("tuned", 12)).second;
    EXPECT_LE(TrialError({.exact = exact}, got, expected), 1) << "trial " << &make - makers.data();
  }
}

using RowCode = quant::RowFormat::Code;

TEST_F(GpuTest, TunedAttentionTakesThePublishedRowFormats) {
  const auto mla = [](const quant::RowFormat& recent, const quant::RowFormat& compressed,
                      int64_t window, int64_t ratio, int64_t selected) {
    return Workload::Mla{{compressed.width,
                          512,
                          window,
                          {recent, WindowRows(window)},
                          {compressed, ratio},
                          {nullptr, 0, selected}},
                         3,
                         1};
  };
  const quant::RowFormat v4{512, DType::kBf16, 448, RowCode::kE4m3, 64};
  const quant::RowFormat latent{576, DType::kBf16};
  Workload workload{.most_rows = 5, .most_tokens = 330};
  workload.mla = {{0, mla({512, DType::kF32, 512}, {512, DType::kF32, 512, RowCode::kFineE2m1, 16},
                          45, 2, 130)},
                  {1, mla(v4, v4, 45, 4, 0)},
                  {2, mla(latent, latent, 0, 1, 0)},
                  {3, mla(latent, quant::Fp8Rows(576, 512), 0, 1, 70)}};
  workload.paged = {
      {0, {{{1, 6}, {0, 2}, 4}, {{128, DType::kBf16}, 0, 2}, 1}},
      {1, {{{1, 6}, {0, 2}, 4}, {quant::Fp8Rows(256, 256), 0, 2}, 1}},
      {2, {{{0, 3}, {0, 1}, 4}, {{128, DType::kBf16}, 0, 1, nullptr, {nullptr, 0, 70}}, 1}}};
  ExpectTrialsAgree(workload, KernelSlot::kAttention, 4);
}

TEST_F(GpuTest, TheTunedIndexerSelectsInPartsAndSharesKeys) {
  const auto index = [](int64_t heads, quant::RowFormat format, PoolUse use) {
    return Workload::Index{{{nullptr, 0, heads * format.width},
                            {nullptr, 0, heads},
                            {format, 2},
                            use,
                            {nullptr, 0, use == PoolUse::kNone ? 0 : 30},
                            4},
                           9,
                           1};
  };
  const quant::RowFormat fp4{128, DType::kF32, 128, RowCode::kE2m1};
  Workload workload{.most_rows = 64, .most_tokens = 411};
  workload.index = {{0, index(32, fp4, PoolUse::kMakes)},
                    {1, index(5, fp4, PoolUse::kUses)},
                    {2, index(41, {32, DType::kBf16}, PoolUse::kNone)}};
  ExpectTrialsAgree(workload, KernelSlot::kIndexer, 1);
}

// The sequence has three fixed splits. The second run has room for two rows' splits at a time.
TEST_F(GpuTest, ExactModeSplitsALongContextWithTheSameBitsInAnyBatch) {
  constexpr int32_t kTokens = 4099;
  const auto attend = [](Backend& backend, int64_t batch, int64_t pages) {
    backend.KeepInvariant();
    Rig rig{.backend = backend, .batch = batch};
    std::vector<TokenRow> host(kTokens);
    for (int32_t i = 0; i < kTokens; ++i) host[i].position = i;
    std::vector<int32_t> table(pages);
    std::iota(table.begin(), table.end(), 0);
    const DeviceSpan<TokenRow> rows = backend.Store<TokenRow>(host);
    const Matrix<int32_t> block_table = Shaped(backend.Store<int32_t>(table), 1, pages);
    const KvCache cache = backend.AllocateCache({8, DType::kBf16}, pages, 1);
    const Matrix<float> keys = rig.Input(kTokens, 8);
    backend.WriteKvCache(keys, rig.Input(kTokens, 8), rows, block_table, cache);
    const Matrix<float> queries = rig.Input(5, 16);
    const Matrix<float> y = rig.Output(5, 16);
    rig.ForBatches(5, [&](int64_t first, int64_t count) {
      backend.PagedAttention(RowsOf(queries, first, count), {{0, 2}, {0, 1}, 2}, 3,
                             rows.Slice(kTokens - 5 + first, count), block_table, cache,
                             RowsOf(y, first, count));
    });
    return rig.Fetch(y.Flat());
  };
  const Floats alone = attend(*MakeGpuBackend(Activations::kMayRound), 1, 65);
  EXPECT_TRUE(SameBits(
      alone, attend(*MakeCudaBackend(FindGpu(0), Activations::kMayRound, {800, 0}), 5, 129)));
  const Floats expected = attend(*MakeReferenceBackend(), 5, 65);
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_NEAR(alone[i], expected[i], 0x1p-8) << i;
}

TEST_F(GpuTest, TheBlockScaledInstructionAgreesWithItsTwin) {
  const Readiness readiness =
      MakeGpuBackend()->ReadinessOf(KernelSlot::kDenseDecode, KernelCandidate::kBlockScaled);
  EXPECT_EQ(readiness.why, "");
}

}  // namespace
}  // namespace ringlet::kernels
