#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "core/views.h"
#include "quant/weight_format.h"

// Views of memory that a back end arranges as it likes.
namespace ringlet::kernels {

// A matrix [outputs, inputs] in its stored precision, arranged as the back end likes.
struct Weight {
  quant::WeightFormat format;
  int64_t rows = 0;
  int64_t cols = 0;
  std::byte* data = nullptr;
};

// One layer's paged KV cache, in pages of kPageTokens, arranged as the back end likes.
struct KvCache {
  DType dtype = DType::kBf16;
  int64_t pages = 0;
  int64_t heads = 0;
  int64_t head_dim = 0;
  std::byte* data = nullptr;
};

}  // namespace ringlet::kernels
