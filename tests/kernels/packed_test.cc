// Kernels that compute straight from packed weights, against the decoder that defines each format.
#include "kernels/check/random_matrix.h"
#include "tests/kernels/agreement.h"

namespace ringlet {
namespace {

RandomMatrix RandomPacked(Encoding encoding, int64_t most_rows, int64_t most_cols) {
  WeightFormat format{.encoding = encoding};
  const int64_t rows = 1 + AnySize(most_rows);
  int64_t cols = 1 + AnySize(most_cols);
  if (encoding == Encoding::kFp8) {
    format.block_rows = OneOf({1, 8, 32, 128});
    format.block_cols = OneOf({1, 4, 32, 128});
    cols = RoundUp(cols, OneOf({1, 8}));
  } else if (encoding == Encoding::kExl3) {
    format.half_bits = OneOf({2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16});
    format.codebook = OneOf({Codebook::k3Inst, Codebook::kMcg, Codebook::kMul1});
  } else if (encoding == Encoding::kMxfp4Csf) {
    format.exceptions = static_cast<int32_t>(Between(0, 2));  // More than it has.
  }
  return {format, rows, cols, static_cast<uint64_t>(Between(0, 1 << 30))};
}

// Rounding errors grow with the root of the depth, as does the sum. One wrong weight is off by
// about 1.
Tolerance ToleranceFor(const RandomMatrix& matrix) {
  return {32, static_cast<double>(std::max<int64_t>(matrix.cols(), 128))};
}

Floats Times(const Rig& rig, const Floats& inputs, const RandomMatrix& matrix) {
  const int64_t rows = std::ssize(inputs) / matrix.cols();
  const Matrix<float> x = Shaped(rig.backend.Store<float>(inputs), rows, matrix.cols());
  const Matrix<float> y = rig.Output(rows, matrix.rows());
  const Weight weight = matrix.On(rig.backend);
  rig.ForBatches(rows, [&](int64_t first, int64_t count) {
    rig.backend.Project(RowsOf(x, first, count), weight, {}, 1, RowsOf(y, first, count));
  });
  return rig.Fetch(y.Flat());
}

TEST_F(BackendTest, ProjectFromEveryFormat) {
  const auto check = [&](int64_t rows, const RandomMatrix& matrix) {
    AssertAgreement(ToleranceFor(matrix),
                    [&](Rig& rig) { return Times(rig, rig.Next(rows * matrix.cols()), matrix); });
  };
  const auto any = [] {
    return OneOf(
        {Encoding::kFp8, Encoding::kFp8, Encoding::kMxfp4, Encoding::kMxfp4Csf, Encoding::kExl3});
  };
  EXPECT_TRUE(rc::check("ragged", [&] {
    check(OneOf({int64_t{1}, int64_t{2}, AnySize(52)}), RandomPacked(any(), 200, 200));
  }));
  EXPECT_TRUE(rc::check("deep", [&] {
    check(Between(1, 3), RandomPacked(OneOf({Encoding::kFp8, Encoding::kMxfp4Csf}), 70, 4500));
  }));
}

// In groups of 32.
Floats RoundedToBytes(Floats values) {
  for (auto group = values.begin(); group != values.end(); group += kMxGroup) {
    float largest = 0;
    for (const float value : std::span(group, kMxGroup))
      largest = std::max(largest, std::fabs(value));
    for (float& value : std::span(group, kMxGroup)) {
      value = largest == 0 ? 0 : std::nearbyint(value * (127 / largest)) * largest / 127;
    }
  }
  return values;
}

Floats RoundedToBf16(Floats values) {
  for (float& value : values) value = Bf16ToFloat(FloatToBf16(value));
  return values;
}

Floats AsRoundedFor(const RoundedProduct* Simd::* product, const Simd& simd, const Floats& values) {
  if (product == &Simd::mxfp4) return RoundedToBytes(values);
  return std::string_view(simd.name).ends_with("bf16") ? RoundedToBf16(values) : values;
}

// For each instruction set that has the product: the reference gives the same from inputs that
// were rounded beforehand, a row's bits do not depend on its batch, and NaN gets through.
void ExpectOnlyInputsRounded(const RoundedProduct* Simd::* product,
                             const std::function<RandomMatrix()>& any_matrix) {
  std::vector<const Simd*> sets = SupportedSimd();
  std::erase_if(sets, [&](const Simd* simd) { return simd->*product == nullptr; });
  if (sets.empty()) GTEST_SKIP() << "This CPU's kernels have no such product.";
  EXPECT_TRUE(rc::check([&] {
    const RandomMatrix matrix = any_matrix();
    Floats inputs =
        RandomFloats(Between(0, 1000), Between(1, matrix.cols() > 400 ? 9 : 52) * matrix.cols());
    // The extremes: a group of zeros, or one whose 16-bit sums are the largest possible.
    std::fill_n(inputs.begin(), std::min(kMxGroup, matrix.cols()), OneOf({0.0F, 1.0F, -1.0F}));
    const Tolerance tolerance = ToleranceFor(matrix);
    for (const Simd* simd : sets) {
      RC_LOG() << simd->name << '\n';
      const Floats expected =
          Times({*MakeReferenceBackend()}, AsRoundedFor(product, *simd, inputs), matrix);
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

TEST(RoundedProducts, Mxfp4RoundsOnlyItsInputs) {
  ExpectOnlyInputsRounded(&Simd::mxfp4, [] {
    return RandomPacked(OneOf({Encoding::kMxfp4, Encoding::kMxfp4Csf}), OneOf({20, 200}),
                        OneOf({300, 300, 9000}));
  });
}

TEST(RoundedProducts, Fp8RoundsOnlyItsInputs) {
  ExpectOnlyInputsRounded(&Simd::fp8, [] {
    const WeightFormat format{.encoding = Encoding::kFp8,
                              .block_rows = OneOf({1, 32, 128}),
                              .block_cols = OneOf({32, 128})};
    const int64_t rows = 1 + AnySize(200);
    const int64_t cols = 1 + AnySize(OneOf({300, 300, 5000}));
    return RandomMatrix(format, rows, cols, static_cast<uint64_t>(Between(0, 1 << 30)));
  });
}

TEST_F(BackendTest, EmbedFromFp8IsExact) {
  EXPECT_TRUE(rc::check([&] {
    const RandomMatrix matrix = RandomPacked(Encoding::kFp8, 200, 70);
    std::vector<TokenRow> rows(9);
    for (TokenRow& row : rows) row.token = static_cast<int32_t>(Between(0, matrix.rows() + 2));
    AssertAgreement({0, 1}, [&](Rig& rig) {
      const Matrix<float> y = rig.Output(9, matrix.cols());
      rig.backend.Embed(matrix.On(rig.backend), {1, 1 + matrix.rows()},
                        rig.backend.Store<TokenRow>(rows), y);
      return rig.Fetch(y.Flat());
    });
  }));
}

}  // namespace
}  // namespace ringlet
