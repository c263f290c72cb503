// The CPU's GEMMs that round their inputs. Some CPUs have none, so no GPU suite links this.
#include "tests/kernels/packed_matrices.h"

namespace ringlet::kernels {
namespace {

// In groups of 32.
Floats RoundedToBytes(Floats values) {
  for (auto group = values.begin(); group != values.end(); group += quant::kMxGroup) {
    float largest = 0;
    for (const float value : std::span(group, quant::kMxGroup))
      largest = std::max(largest, std::fabs(value));
    for (float& value : std::span(group, quant::kMxGroup)) {
      value = largest == 0 ? 0 : std::nearbyint(value * (127 / largest)) * largest / 127;
    }
  }
  return values;
}

Floats RoundedToBf16(Floats values) {
  for (float& value : values) value = Bf16ToFloat(FloatToBf16(value));
  return values;
}

Floats AsRoundedFor(const RoundedGemm* Simd::* gemm, const Simd& simd, const Floats& values) {
  if (gemm == &Simd::mxfp4) return RoundedToBytes(values);
  return std::string_view(simd.name).ends_with("bf16") ? RoundedToBf16(values) : values;
}

// For each instruction set that has the GEMM: the reference gives the same from inputs that
// were rounded beforehand, a row's bits do not depend on its batch, and NaN gets through.
void ExpectOnlyInputsRounded(const RoundedGemm* Simd::* gemm,
                             const std::function<RandomMatrix()>& any_matrix) {
  std::vector<const Simd*> sets = SupportedSimd();
  std::erase_if(sets, [&](const Simd* simd) { return simd->*gemm == nullptr; });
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
      const Floats expected =
          Times({*MakeReferenceBackend()}, AsRoundedFor(gemm, *simd, inputs), matrix);
      CpuBackend backend(2, Activations::kMayRound, *simd);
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
  ExpectOnlyInputsRounded(&Simd::mxfp4, [] {
    return RandomPacked(OneOf({quant::Encoding::kMxfp4, quant::Encoding::kMxfp4Csf}),
                        OneOf({20, 200}), OneOf({300, 300, 9000}));
  });
}

TEST(RoundedGemms, Fp8RoundsOnlyItsInputs) {
  ExpectOnlyInputsRounded(&Simd::fp8, [] {
    const quant::WeightFormat format{.encoding = quant::Encoding::kFp8,
                                     .block_rows = OneOf({1, 32, 128}),
                                     .block_cols = OneOf({32, 128})};
    const int64_t rows = 1 + AnySize(200);
    const int64_t cols = 1 + AnySize(OneOf({300, 300, 5000}));
    return RandomMatrix(format, rows, cols, static_cast<uint64_t>(Between(0, 1 << 30)));
  });
}

}  // namespace
}  // namespace ringlet::kernels
