#include "kernels/cpu/general_gemm.h"

#include <algorithm>
#include <array>

#include "kernels/ops/general_weight.h"
#include "quant/weights/all.h"

namespace ringlet::kernels {

void DecodeGeneral(const Weight& weight, const Region& region, float* values, int64_t pitch) {
  quant::WithFormat(weight.format.encoding, [&]<class Format>(Format) {
    if constexpr (quant::Elementwise<Format>) {
      const quant::PackedMatrix matrix = GeneralMatrixOf(weight);  // A copy stays in registers.
      const auto first = static_cast<int>(region.first_col);
      const auto end = static_cast<int>(region.first_col + region.cols);
      for (int64_t n = 0; n < region.rows; ++n) {
        const auto row = static_cast<int>(region.first_row + n);
        float* to = values + n;
#pragma GCC unroll 4
        for (int col = first; col < end; ++col, to += pitch) *to = Format::At(matrix, row, col);
      }
    }
  });
}

void MultiplyGeneral(const Simd& simd, const float* const* x, int64_t rows, const Weight& weight,
                     const Region& region, float* block) {
  constexpr int64_t kTileInputs = 256;  // Its 16 KiB stay in the first-level cache.
  alignas(64) std::array<float, kTileInputs * kPanelRows> tile;
  alignas(64) std::array<float, kBlockRows * kBlockOutputs> sums;
  std::array<const float*, kBlockRows> inputs;
  std::fill_n(block, rows * kBlockOutputs, 0.0F);
  for (int64_t n = 0; n < region.rows; n += kPanelRows) {
    const int64_t outputs = std::min(kPanelRows, region.rows - n);
    if (outputs < kPanelRows) tile.fill(0);
    for (int64_t k = 0; k < region.cols; k += kTileInputs) {
      const int64_t size_k = std::min(kTileInputs, region.cols - k);
      DecodeGeneral(weight, {region.first_row + n, outputs, region.first_col + k, size_k},
                    tile.data(), kPanelRows);
      for (int64_t r = 0; r < rows; ++r) inputs[r] = x[r] + k;
      const auto* bytes = reinterpret_cast<const std::byte*>(tile.data());
      simd.multiply(inputs.data(), rows, PanelsOf(bytes, DType::kF32, size_k, 0, outputs),
                    sums.data());
      for (int64_t r = 0; r < rows; ++r) {
        float* total = block + r * kBlockOutputs + n;
        simd.combine(1, &sums[r * kBlockOutputs], 1, total, kPanelRows, total);
      }
    }
  }
}

}  // namespace ringlet::kernels
