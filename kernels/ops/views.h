#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "core/views.h"
#include "quant/weight_format.h"

// Views of memory that a back end arranges as it likes.
namespace ringlet::kernels {

// Which kernel multiplies a matrix. That decides how it lies in memory. Back ends switch on this
// with no default, so a new one does not compile until each has a case for it.
enum class WeightKernel : uint8_t {
  kPlain,
  kFp8,
  kMxfp4,
  kMxfp4Csf,
  kNvfp4,
  kExl3,
  kGeneral,  // For any format whose weights can be decoded alone: see general_weight.h.
};

constexpr WeightKernel FastestKernelFor(quant::Encoding encoding) {
  switch (encoding) {
    case quant::Encoding::kPlain:
      return WeightKernel::kPlain;
    case quant::Encoding::kFp8:
      return WeightKernel::kFp8;
    case quant::Encoding::kMxfp4:
      return WeightKernel::kMxfp4;
    case quant::Encoding::kMxfp4Csf:
      return WeightKernel::kMxfp4Csf;
    case quant::Encoding::kNvfp4:
      return WeightKernel::kNvfp4;
    case quant::Encoding::kExl3:
      return WeightKernel::kExl3;
    default:
      return WeightKernel::kGeneral;
  }
}

// Whether GemmOps::Embed takes its matrices.
constexpr bool CanEmbed(WeightKernel kernel) {
  return kernel == WeightKernel::kPlain || kernel == WeightKernel::kFp8 ||
         kernel == WeightKernel::kGeneral;
}

// EXL3 transforms its inputs before it rounds them.
constexpr bool TakesRoundedInputs(WeightKernel kernel) { return kernel != WeightKernel::kExl3; }

// A matrix [outputs, inputs] in its stored precision, arranged as its kernel likes.
struct Weight {
  quant::WeightFormat format;
  int64_t rows = 0;
  int64_t cols = 0;
  std::byte* data = nullptr;
  WeightKernel kernel = WeightKernel::kPlain;
};

// A row of these is an indexer's selection: by rising id, then padded with kNone.
struct ScoredIndex {
  static constexpr int32_t kNone = -1;

  float score = 0;
  int32_t id = kNone;
};

// One layer's paged KV cache, in pages of kPageTokens, arranged as the back end likes.
struct KvCache {
  quant::RowFormat format;  // Of one head's key, or value.
  int64_t pages = 0;
  int64_t heads = 0;
  std::byte* data = nullptr;
  // If it has columns, the only tokens that each row of the step reads. Whether it has any may
  // decide the arrangement.
  Matrix<const ScoredIndex> selection;
};

}  // namespace ringlet::kernels
