#include "kernels/ops/fused.h"

#include "kernels/ops/backend.h"

namespace ringlet::kernels {

FusedOps::FusedOps(Backend& parts)
    : RopeAndWriteKvCache(
          this, "RopeAndWriteKvCache",
          [&parts](const Qkv& qkv, auto cos_sin, auto rows, auto pages, const KvCache& cache) {
            parts.NormAndRope(qkv.queries, cache.head_dim, qkv.query_norm, qkv.epsilon, cos_sin);
            parts.NormAndRope(qkv.keys, cache.head_dim, qkv.key_norm, qkv.epsilon, cos_sin);
            parts.WriteKvCache(qkv.keys, qkv.values, rows, pages, cache);
          }),
      PrepareAndWriteKv(this, "PrepareAndWriteKv",
                        [&parts](auto x, auto& recipe, auto rows, auto pages, auto& cache) {
                          parts.PrepareRows(x, recipe, rows);
                          parts.WriteCompressedKv(x, rows, pages, cache);
                        }),
      PrepareAndQuantize(this, "PrepareAndQuantize",
                         [&parts](auto x, auto& recipe, auto rows, auto& window) {
                           parts.PrepareRows(x, recipe, rows);
                           parts.QuantizeRows(x, window.format, window.fresh);
                         }) {}

}  // namespace ringlet::kernels
