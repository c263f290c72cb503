#include "worker/workspace.h"

namespace ringlet {

Workspace::Workspace(Backend& backend, const ModelDescription& model, const Shard& shard,
                     const Capacity& capacity) {
  const int64_t slots = capacity.max_num_seqs;
  const int64_t pages = capacity.pages_per_sequence();
  sequences = {backend.Allocate<int32_t>(slots), backend.Allocate<int32_t>(slots),
               Shaped(backend.Allocate<int32_t>(slots * pages), slots, pages)};
  digest = backend.Allocate<uint64_t>(1);

  const int64_t max_rows = capacity.max_num_batched_tokens;
  const RowWidths widths = WidthsOf(model, shard, capacity);
  const auto floats = [&](int64_t width) { return backend.Allocate<float>(max_rows * width); };
  rows = backend.Allocate<TokenRow>(max_rows);
  normed = floats(model.hidden);
  update = backend.Allocate<float>(RoundUp(max_rows * model.hidden, 2));
  turns = floats(model.rotary.channels());
  scratch = floats(widths.scratch);
  routing = {backend.Allocate<int32_t>(widths.experts + 1),
             backend.Allocate<Routing::Pick>(max_rows * widths.picks),
             backend.Allocate<Routing::Pick>(max_rows * widths.picks)};
  selection = backend.Allocate<ScoredEntry>(max_rows * widths.selection);
  pool = backend.Allocate<ScoredEntry>(max_rows * widths.pool);
}

}  // namespace ringlet
