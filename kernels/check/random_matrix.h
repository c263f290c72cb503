#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/ops/backend.h"

namespace ringlet::kernels {

// A matrix of any bits that its format allows, with values of the order of 1. Its sizes are rounded
// up to what the format can hold.
class RandomMatrix {
 public:
  RandomMatrix(const quant::WeightFormat& format, int64_t rows, int64_t cols, uint64_t seed);

  const quant::WeightFormat& format() const { return format_; }
  int64_t rows() const { return rows_; }
  int64_t cols() const { return cols_; }
  int64_t bytes() const { return quant::StoredBytes(format_, rows_, cols_); }

  std::span<uint8_t> codes() { return planes_.front(); }

  // For the format's fastest kernel. In pieces of 128 rows or columns, where it has pieces.
  Weight On(Backend& backend) const { return On(backend, FastestKernelFor(format_.encoding)); }
  Weight On(Backend& backend, WeightKernel kernel) const;

 private:
  void FillGrids(const quant::PlaneGrids& grids, uint64_t seed);
  void FillCsf(uint64_t seed);
  void FillExl3(uint64_t seed);
  quant::PackedMatrix Rows(const quant::PlaneGrids& grids, int64_t first) const;
  quant::PackedMatrix Exl3Columns(int64_t first) const;

  quant::WeightFormat format_;
  int64_t rows_;
  int64_t cols_;
  std::array<std::vector<uint8_t>, quant::kPlanes.size()> planes_;
};

struct NamedFormat {
  std::string_view name;
  quant::WeightFormat format;
};

// One for each way in which a tuned kernel may unpack.
inline constexpr NamedFormat kTypicalFormats[] = {
    {"BF16", {DType::kBf16}},
    {"FP8",
     {.encoding = quant::Encoding::kFp8, .block_rows = 32, .block_cols = 32, .e8m0_scales = true}},
    {"MXFP4", {.encoding = quant::Encoding::kMxfp4}},
    {"MXFP4-CSF", {.encoding = quant::Encoding::kMxfp4Csf}},
    {"EXL3",
     {.encoding = quant::Encoding::kExl3, .half_bits = 6, .codebook = quant::Codebook::kMul1}},
    {"NVFP4", {.encoding = quant::Encoding::kNvfp4}},
    {"EXL3, mcg",
     {.encoding = quant::Encoding::kExl3, .half_bits = 5, .codebook = quant::Codebook::kMcg}},
    {"EXL3, 3inst",
     {.encoding = quant::Encoding::kExl3, .half_bits = 16, .codebook = quant::Codebook::k3Inst}},
    {"FP8, F32 scales", {.encoding = quant::Encoding::kFp8, .block_rows = 128, .block_cols = 128}},
    {"F16", {DType::kF16}},
    {"F32", {DType::kF32}},
};
// Those that large models come in are the first.
inline constexpr size_t kCommonFormats = 6;

// Those, and one of each encoding that has only the general kernel.
std::vector<NamedFormat> FormatsToCheck();

}  // namespace ringlet::kernels
