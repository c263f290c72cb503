// Kernels that compute straight from packed weights, against the decoder that defines each format.
#include "tests/kernels/packed_matrices.h"

namespace ringlet::kernels {
namespace {

TEST_F(BackendTest, LinearFromEveryFormat) {
  const auto check = [&](int64_t rows, const RandomMatrix& matrix) {
    AssertAgreement(ToleranceFor(matrix),
                    [&](Rig& rig) { return Times(rig, rig.Next(rows * matrix.cols()), matrix); });
  };
  const auto any = [] {
    return OneOf({quant::Encoding::kFp8, quant::Encoding::kFp8, quant::Encoding::kMxfp4,
                  quant::Encoding::kMxfp4Csf, quant::Encoding::kNvfp4, quant::Encoding::kExl3});
  };
  EXPECT_TRUE(rc::check("ragged", [&] {
    check(OneOf({int64_t{1}, int64_t{2}, AnySize(52)}), RandomPacked(any(), 200, 200));
  }));
  EXPECT_TRUE(rc::check("large K", [&] {
    check(Between(1, 3), RandomPacked(OneOf({quant::Encoding::kFp8, quant::Encoding::kMxfp4Csf,
                                             quant::Encoding::kNvfp4}),
                                      70, 4500));
  }));
}

TEST_F(BackendTest, EmbedFromFp8IsExact) {
  EXPECT_TRUE(rc::check([&] {
    const RandomMatrix matrix = RandomPacked(quant::Encoding::kFp8, 200, 70);
    AssertAgreement({0, 1}, EmbeddingOfAnyTokens(matrix, WeightKernel::kFp8));
  }));
}

}  // namespace
}  // namespace ringlet::kernels
