#pragma once

#include "kernels/check/random_matrix.h"
#include "tests/kernels/agreement.h"

namespace ringlet::kernels {

inline RandomMatrix RandomPacked(quant::Encoding encoding, int64_t most_rows, int64_t most_cols) {
  quant::WeightFormat format = quant::Examples().at(static_cast<size_t>(encoding));
  const int64_t rows = 1 + AnySize(most_rows);
  int64_t cols = 1 + AnySize(most_cols);
  if (encoding == quant::Encoding::kPlain) {
    format.dtype = AnyType();
  } else if (encoding == quant::Encoding::kFp8) {
    format.block_rows = OneOf({1, 8, 32, 128});
    format.block_cols = OneOf({1, 4, 32, 128});
    cols = RoundUp(cols, OneOf({1, 8}));
  } else if (encoding == quant::Encoding::kExl3) {
    format.half_bits = OneOf({2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16});
    format.codebook =
        OneOf({quant::Codebook::k3Inst, quant::Codebook::kMcg, quant::Codebook::kMul1});
  } else if (encoding == quant::Encoding::kInt4) {
    format.dtype = AnyType();
    format.block_cols = OneOf({8, 32, 128, quant::kWholeAxis});
    format.zero_points = Between(0, 1) == 1;
  } else if (encoding == quant::Encoding::kMxfp4Csf) {
    format.exceptions = static_cast<int32_t>(Between(0, 2));  // More than it has.
  }
  if (Between(0, 1) == 1) format = quant::Transposed(format).value_or(format);
  return {format, rows, cols, static_cast<uint64_t>(Between(0, 1 << 30))};
}

// Rounding errors grow with the root of K, as does the sum. One wrong weight is off by
// about 1.
inline Tolerance ToleranceFor(const RandomMatrix& matrix) {
  return {32, static_cast<double>(std::max<int64_t>(matrix.cols(), 128))};
}

inline Floats Times(const Rig& rig, const Floats& inputs, const RandomMatrix& matrix) {
  const int64_t rows = std::ssize(inputs) / matrix.cols();
  const Matrix<float> x = Shaped(rig.backend.Store<float>(inputs), rows, matrix.cols());
  const Matrix<float> y = rig.Output(rows, matrix.rows());
  const Weight weight = matrix.On(rig.backend);
  rig.ForBatches(rows, [&](int64_t first, int64_t count) {
    rig.backend.Linear(RowsOf(x, first, count), weight, {}, 1, RowsOf(y, first, count));
  });
  return rig.Fetch(y.Flat());
}

// Some of the tokens are outside the table.
inline std::function<Floats(Rig&)> EmbeddingOfAnyTokens(const RandomMatrix& table,
                                                        WeightKernel kernel) {
  std::vector<TokenRow> rows(9);
  for (TokenRow& row : rows) row.token = static_cast<int32_t>(Between(0, table.rows() + 2));
  return [=](Rig& rig) {
    const Matrix<float> y = rig.Output(9, table.cols());
    rig.backend.Embed(table.On(rig.backend, kernel), {1, 1 + table.rows()},
                      rig.backend.Store<TokenRow>(rows), y);
    return rig.Fetch(y.Flat());
  };
}

}  // namespace ringlet::kernels
