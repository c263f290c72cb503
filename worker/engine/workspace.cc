#include "worker/engine/workspace.h"

namespace ringlet::worker {

Workspace::Workspace(kernels::Backend& backend, const model::ModelDescription& model,
                     const model::Shard& shard, const model::EngineConfig& engine) {
  const int64_t slots = engine.max_num_seqs;
  const int64_t pages = engine.pages_per_sequence();
  sequences = {backend.Allocate<int32_t>(slots), backend.Allocate<int32_t>(slots),
               Shaped(backend.Allocate<int32_t>(slots * pages), slots, pages)};
  digest = backend.Allocate<uint64_t>(1);

  const int64_t max_rows = engine.max_num_batched_tokens;
  const model::RowWidths widths = model::WidthsOf(model, shard, engine);
  const auto floats = [&](int64_t width) { return backend.Allocate<float>(max_rows * width); };
  rows = backend.Allocate<kernels::TokenRow>(max_rows);
  normed = floats(model.hidden);
  update = backend.Allocate<float>(RoundUp(max_rows * model.hidden, 2));
  cos_sin = floats(model.rotary.channels());
  scratch = floats(widths.scratch);
  routing = {backend.Allocate<int32_t>(widths.experts + 1),
             backend.Allocate<kernels::Routing::Assignment>(max_rows * widths.top_k),
             backend.Allocate<kernels::Routing::Assignment>(max_rows * widths.top_k)};
  selection = backend.Allocate<kernels::ScoredIndex>(max_rows * widths.selection);
  pool = backend.Allocate<kernels::ScoredIndex>(max_rows * widths.pool);
}

}  // namespace ringlet::worker
