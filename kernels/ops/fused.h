#pragma once

#include "kernels/ops/kv_cache.h"
#include "kernels/ops/op.h"

namespace ringlet::kernels {

class Backend;

// One layer's queries, keys and values, each [rows, heads * head_dim].
struct Qkv {
  Matrix<float> queries;
  Matrix<float> keys;
  Matrix<const float> values;
  DeviceSpan<const float> query_norm;  // RMSNorm's weight for each head, or empty for none.
  DeviceSpan<const float> key_norm;
  float epsilon = 0;
};

// Each of these is by default its parts, which fused.cc enqueues. A back end binds a kernel to one
// only for speed, and may leave undefined what the comment calls scratch.
struct FusedOps : virtual OpTable {
  explicit FusedOps(Backend& parts);

  // NormAndRope on the queries and on the keys, which are scratch, and then WriteKvCache.
  Op<void(const Qkv& qkv, Matrix<const float> cos_sin, DeviceSpan<const TokenRow> rows,
          Matrix<const int32_t> pages, const KvCache& cache)>
      RopeAndWriteKvCache;

  // PrepareRows on x, which is scratch, and then WriteCompressedKv.
  Op<void(Matrix<float> x, const RowRecipe& recipe, DeviceSpan<const TokenRow> rows,
          Matrix<const int32_t> pages, const CompressedKv& cache)>
      PrepareAndWriteKv;

  // PrepareRows on x, which is scratch, and then QuantizeRows into the window's fresh rows.
  Op<void(Matrix<float> x, const RowRecipe& recipe, DeviceSpan<const TokenRow> rows,
          const SlidingWindow& window)>
      PrepareAndQuantize;
};

}  // namespace ringlet::kernels
