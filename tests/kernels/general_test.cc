// The general kernel, in every operation and for every format that it takes, those with a tuned
// kernel too.
#include "tests/kernels/packed_matrices.h"

namespace ringlet::kernels {
namespace {

class GeneralKernelTest : public BackendTest,
                          public testing::WithParamInterface<quant::WeightFormat> {
 protected:
  static RandomMatrix AnyMatrix(int64_t most_rows, int64_t most_cols) {
    return RandomPacked(GetParam().encoding, most_rows, most_cols);
  }
  static Weight General(const Rig& rig, const RandomMatrix& matrix) {
    return matrix.On(rig.backend, WeightKernel::kGeneral);
  }
  static Matrix<int64_t> SumsLike(const Rig& rig, Matrix<float> y) {
    return Shaped(rig.backend.Allocate<int64_t>(y.rows * (y.cols + 1)), y.rows, y.cols + 1);
  }
};

std::vector<quant::WeightFormat> ElementwiseFormats() {
  std::vector<quant::WeightFormat> formats = quant::Examples();
  std::erase_if(formats, [](const auto& format) { return !quant::TraitsOf(format).grids; });
  return formats;
}

INSTANTIATE_TEST_SUITE_P(Formats, GeneralKernelTest, testing::ValuesIn(ElementwiseFormats()));

TEST_P(GeneralKernelTest, Linear) {
  EXPECT_TRUE(rc::check([&] {
    const bool large_k = Between(0, 3) == 0;
    const RandomMatrix matrix = large_k ? AnyMatrix(20, 1100) : AnyMatrix(200, 100);
    const int64_t rows = large_k ? Between(1, 3) : AnySize(52);
    AssertAgreement(ToleranceFor(matrix), [&](Rig& rig) {
      const Weight weight = General(rig, matrix);
      const Matrix<float> x = rig.Input(rows, matrix.cols());
      const Matrix<float> y = rig.Output(rows, matrix.rows());
      rig.ForBatches(rows, [&](int64_t first, int64_t count) {
        rig.backend.Linear(RowsOf(x, first, count), weight, {}, 1, RowsOf(y, first, count));
      });
      return rig.Fetch(y.Flat());
    });
  }));
}

TEST_P(GeneralKernelTest, GroupedLinearAndLinearCells) {
  EXPECT_TRUE(rc::check([&] {
    const RandomMatrix matrix = AnyMatrix(40, 400);
    const int64_t cell = quant::CellOf(matrix.format(), OneOf({32, 96, 384}));
    const int64_t n = matrix.rows();
    AssertAgreement(ToleranceFor(matrix), [&](Rig& rig) {
      const Weight weight = General(rig, matrix);
      const Matrix<float> grouped = rig.Output(2, 2 * n);
      rig.backend.GroupedLinear(rig.Input(2, 2 * matrix.cols()),
                                rig.Groups({{weight, 0, n}, {weight, matrix.cols(), 0}}), grouped);
      const Matrix<float> exact = rig.Output(2, n);
      const Matrix<int64_t> sums = SumsLike(rig, exact);
      rig.backend.LinearCells(rig.Input(2, matrix.cols()), weight, cell, sums);
      rig.backend.WidenSums(sums, exact);
      Floats all = rig.Fetch(grouped.Flat());
      std::ranges::copy(rig.Fetch(exact.Flat()), std::back_inserter(all));
      return all;
    });
  }));
}

// Each matrix has the general kernel or the fastest one, so one launch meets both.
TEST_P(GeneralKernelTest, Experts) {
  constexpr int64_t kHidden = 64;
  constexpr int64_t kChannels = 160;
  EXPECT_TRUE(rc::check([&] {
    const int64_t rows = Between(1, 3);
    const auto general = static_cast<uint64_t>(Between(1, 63));
    // Gate and up are limited to 1, so that their errors are not magnified.
    AssertAgreement({32, kChannels * 8}, [&](Rig& rig) {
      std::vector<Expert> table;
      uint64_t index = 0;
      const auto weight = [&](int64_t n, int64_t k) {
        const RandomMatrix matrix(GetParam(), n, k, rig.seed + index);
        return (general >> index++ & 1) == 1 ? General(rig, matrix) : matrix.On(rig.backend);
      };
      for (const int64_t channels : {kChannels, int64_t{32}}) {
        table.push_back(
            {weight(channels, kHidden), weight(channels, kHidden), weight(kHidden, channels)});
      }
      const ExpertTable experts = rig.Experts(table);
      const Routing routing = rig.RoutingFor(2, 2 * rows);
      rig.backend.Route({Router::Score::kSoftmax, 2}, {rig.Input(rows, 2)}, routing,
                        rig.backend.Allocate<uint64_t>(1));
      const Matrix<float> hidden = rig.Output(2 * rows, kChannels);
      rig.backend.ExpertsUp(rig.Input(rows, kHidden), routing, experts, {1}, hidden);
      const Matrix<float> y = rig.Output(2 * rows, kHidden);
      rig.backend.ExpertsDown(hidden, routing, experts, y.Top(rows));
      const Matrix<int64_t> sums = SumsLike(rig, y.Top(rows));
      rig.backend.ExpertsDownCells(hidden, routing, experts, sums);
      rig.backend.WidenSums(sums, RowsOf(y, rows, rows));
      return rig.Fetch(y.Flat());
    });
  }));
}

TEST_P(GeneralKernelTest, EmbedIsExact) {
  EXPECT_TRUE(rc::check([&] {
    const RandomMatrix matrix = AnyMatrix(200, 70);
    AssertAgreement({0, 1}, EmbeddingOfAnyTokens(matrix, WeightKernel::kGeneral));
  }));
}

}  // namespace
}  // namespace ringlet::kernels
