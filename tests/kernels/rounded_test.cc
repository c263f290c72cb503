// The CPU's GEMMs that round their inputs. Some CPUs have none, so no GPU suite links this.
#include "tests/kernels/packed_matrices.h"

namespace ringlet::kernels {
namespace {

float ToBytes(std::span<const float> /*group*/, float largest) { return 127 / largest; }

float ToWords(std::span<const float> group, float largest) {
  const float first = 4095 / largest;
  float total = 16;
  for (const float value : group) total += std::fabs(std::nearbyint(value * first));
  return first * std::min(139'000 / total, 8.0F);
}

// To whole numbers under a factor for each group of each row.
Floats RoundedInGroups(Floats values, int64_t cols, decltype(&ToBytes) factor_of,
                       int64_t size = quant::kMxGroup) {
  for (size_t first = 0; first < values.size();) {
    const std::span group = std::span(values).subspan(
        first, std::min<int64_t>(size, cols - static_cast<int64_t>(first) % cols));
    float largest = 0;
    for (const float value : group) largest = std::max(largest, std::fabs(value));
    const float factor = largest == 0 ? 1 : factor_of(group, largest);
    for (float& value : group) value = std::nearbyint(value * factor) / factor;
    first += group.size();
  }
  return values;
}

RandomMatrix InThirtySeconds(RandomMatrix matrix) {
  const auto& values = quant::kE4m3.of;
  for (uint8_t& code : matrix.codes()) {
    const float nearest = std::floor(32 * values[code] + 0.5F) / 32;
    code = static_cast<uint8_t>(std::ranges::find(values, nearest) - std::begin(values));
  }
  return matrix;
}

Floats RoundedToBf16(Floats values) {
  for (float& value : values) value = Bf16ToFloat(FloatToBf16(value));
  return values;
}

using Rounding = std::function<RandomMatrix(RandomMatrix)>;

Floats ExpectedOf(const RoundedGemm* Simd::* gemm, const Simd& simd, const Floats& inputs,
                  const RandomMatrix& matrix, const Rounding& as_multiplied) {
  const std::unique_ptr<Backend> reference = MakeReferenceBackend();
  if (gemm == &Simd::mxfp4)
    return Times({*reference}, RoundedInGroups(inputs, matrix.cols(), ToBytes), matrix);
  if (gemm == &Simd::nvfp4)
    return Times({*reference}, RoundedInGroups(inputs, matrix.cols(), ToBytes, 16), matrix);
  if (std::string_view(simd.name).ends_with("bf16"))
    return Times({*reference}, RoundedToBf16(inputs), matrix);
  if (gemm == &Simd::exact_fp8) return Times({*reference}, inputs, matrix);
  return Times({*reference}, RoundedInGroups(inputs, matrix.cols(), ToWords),
               as_multiplied(matrix));
}

// For each instruction set that has the GEMM: the reference gives the same from operands that
// were rounded beforehand, a row's bits do not depend on its batch, and NaN gets through.
void ExpectRoundedAsStated(const RoundedGemm* Simd::* gemm,
                           const std::function<RandomMatrix()>& any_matrix,
                           const Rounding& as_multiplied = std::identity()) {
  std::vector<const Simd*> sets = SupportedSimd();
  std::erase_if(sets, [&](const Simd* simd) {
    return simd->*(gemm == &Simd::exact_fp8 ? &Simd::fp8 : gemm) == nullptr;
  });
  if (sets.empty()) GTEST_SKIP() << "This CPU's kernels have no such GEMM.";
  EXPECT_TRUE(rc::check([&] {
    const RandomMatrix matrix = any_matrix();
    Floats inputs =
        RandomFloats(Between(0, 1000), Between(1, matrix.cols() > 400 ? 9 : 52) * matrix.cols());
    // The extremes: a group of zeros, or one whose 16-bit sums are the largest possible.
    std::fill_n(inputs.begin(), std::min(quant::kMxGroup, matrix.cols()),
                OneOf({0.0F, 1.0F, -1.0F}));
    const Tolerance tolerance = ToleranceFor(matrix);
    for (const Simd* simd : sets) {
      RC_LOG() << simd->name << '\n';
      const Floats expected = ExpectedOf(gemm, *simd, inputs, matrix, as_multiplied);
      CpuBackend backend(2, Activations::kMayRound, *simd);
      if (gemm == &Simd::exact_fp8) backend.KeepInvariant();
      const Floats got = Times({backend}, inputs, matrix);
      for (size_t i = 0; i < got.size(); ++i) {
        RC_ASSERT(std::fabs(got[i] - expected[i]) <=
                  tolerance.roundings * kRounding * tolerance.magnitude);
      }
      RC_ASSERT(SameBits(got, Times({backend, 0, Between(1, 9)}, inputs, matrix)));
      Floats broken = inputs;
      broken.back() = kNan;
      RC_ASSERT(std::isnan(Times({backend}, broken, matrix).back()));
    }
  }));
}

TEST(RoundedGemms, Mxfp4RoundsOnlyItsInputs) {
  ExpectRoundedAsStated(&Simd::mxfp4, [] {
    return RandomPacked(OneOf({quant::Encoding::kMxfp4, quant::Encoding::kMxfp4Csf}),
                        OneOf({20, 200}), OneOf({300, 300, 9000}));
  });
}

TEST(RoundedGemms, Nvfp4RoundsOnlyItsInputs) {
  ExpectRoundedAsStated(&Simd::nvfp4, [] {
    return RandomPacked(quant::Encoding::kNvfp4, OneOf({20, 200}), OneOf({300, 300, 9000}));
  });
}

RandomMatrix AnyFp8() {
  const quant::WeightFormat format{.encoding = quant::Encoding::kFp8,
                                   .block_rows = OneOf({1, 32, 128}),
                                   .block_cols = OneOf({32, 128})};
  const int64_t rows = 1 + AnySize(200);
  const int64_t cols = 1 + AnySize(OneOf({300, 300, 5000}));
  return RandomMatrix(format, rows, cols, static_cast<uint64_t>(Between(0, 1 << 30)));
}

TEST(RoundedGemms, Fp8RoundsItsInputsAndOnlyItsSmallestCodes) {
  const auto with_full_range = [] {
    RandomMatrix matrix = AnyFp8();
    for (int64_t i = 0; i < std::ssize(matrix.codes()); ++i) {
      if (i % matrix.cols() % quant::kMxGroup == 0) matrix.codes()[i] = 0x7E;  // 448.
    }
    return matrix;
  };
  ExpectRoundedAsStated(&Simd::fp8, with_full_range, InThirtySeconds);
}

TEST(RoundedGemms, Fp8RoundsNoCodeOfABlockThatLeavesItsRangeUnused) {
  ExpectRoundedAsStated(&Simd::fp8, [] {
    RandomMatrix matrix = AnyFp8();
    for (uint8_t& code : matrix.codes()) code &= 0xBF;  // Under 2.
    return matrix;
  });
}

TEST(RoundedGemms, Fp8RoundsNoCodeInExactMode) { ExpectRoundedAsStated(&Simd::exact_fp8, AnyFp8); }

TEST(RoundedGemms, TheLargestSumOfFp8DoesNotWrap) {
  RandomMatrix matrix({.encoding = quant::Encoding::kFp8, .block_rows = 32, .block_cols = 32}, 16,
                      32, 1);
  std::ranges::fill(matrix.codes(), 0x7E);  // 448.
  const Floats inputs(20 * 32, -1);
  const Floats expected = Times({*MakeReferenceBackend()}, inputs, matrix);
  for (const Simd* simd : SupportedSimd()) {
    CpuBackend backend(1, Activations::kMayRound, *simd);
    for (const int64_t batch : {1, 20}) {  // Each input is within half a step of 13 bits.
      EXPECT_NEAR(Times({backend, 0, batch}, inputs, matrix).back() / expected.back(), 1,
                  0.5 / 4095);
    }
  }
}

}  // namespace
}  // namespace ringlet::kernels
