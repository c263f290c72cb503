#include "model/footprint.h"

#include <algorithm>

#include "core/sampling.h"
#include "model/block_sizes.h"
#include "model/engram/row_store.h"

namespace ringlet::model {
namespace {

constexpr int64_t kProcessBytes = 56 * kMiB;
constexpr int64_t kProcessBytesPerTensor = 2 * kKiB;  // Its description, and its header's entries.

// Bounds on the back ends' small records, which this folder does not know.
constexpr int64_t kBytesPerRow = 256;        // Its token, its request for logits and its results.
constexpr int64_t kBytesPerPick = 24;        // Before and after grouping.
constexpr int64_t kBytesPerEntry = 8;        // In a selection or a pool.
constexpr int64_t kBytesPerExpert = 176;     // Its entry in a layer's table, and its picks.
constexpr int64_t kBytesPerHead = 160;       // The same, where heads have matrices of their own.
constexpr int64_t kBytesPerLogitRow = 6720;  // Candidates of every rank, and a histogram.

int64_t ResidentBytes(const TensorSpec& tensor, const Region& region) {
  if (tensor.holding == Holding::kOnDisk) return 0;
  if (tensor.flat()) return region.rows * 4;
  return quant::ResidentSizeOf(tensor.format, region.rows, region.cols).bytes();
}

// Its taps for each row of a step; and a residual, a head and a sampler for the rows of its blocks.
int64_t DrafterBytes(const ModelDescription& model, const Shard& shard, const EngineConfig& engine,
                     int64_t residual) {
  const DraftModel& drafter = *model.drafter;
  const int64_t tokens = shard.vocabulary.size();
  return engine.max_num_batched_tokens * 4 * std::ssize(drafter.taps) * model.hidden +
         engine.logit_rows() * (4 * (residual + model.hidden + tokens) + kBytesPerRow) +
         engine.logit_rows() / drafter.block *
             (4 * (tokens + drafter.markov_rank + 1) + kBytesPerLogitRow) +
         engine.max_num_seqs * 8;
}

int64_t ScratchBytes(const ModelDescription& model, const Shard& shard,
                     const EngineConfig& engine) {
  const RowWidths widths = WidthsOf(model, shard, engine);
  const auto& connections = model.hyper_connections;
  const int64_t residual =
      connections ? connections->hc_mult * model.hidden + 2 * connections->coefficients()
                  : model.hidden;
  const int64_t row_floats = residual + 2 * model.hidden + model.rotary.channels() + widths.scratch;
  int64_t bytes = transport::Arena::kBytes + 4 * model.rotary.channels();
  bytes += engine.max_num_batched_tokens *
           (4 * row_floats + kBytesPerRow + kBytesPerPick * widths.top_k +
            kBytesPerEntry * (widths.selection + widths.pool));
  bytes += engine.logit_rows() * (4 * (model.hidden + shard.vocabulary.size()) + kBytesPerLogitRow);
  if (engine.exact) bytes += engine.max_num_batched_tokens * 8 * (model.hidden + 1);
  if (model.drafter) bytes += DrafterBytes(model, shard, engine, residual);
  bytes += engine.max_num_seqs * 4 * (2 + engine.pages_per_sequence());
  // One row more is the host's.
  bytes += (engine.max_num_seqs + 1) * shard.vocabulary.size() * int64_t{sizeof(PenaltyState)};
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const auto& [attention, experts] = model.layers[i];
    bytes += kBytesPerExpert * experts.experts_in_all();
    if (std::holds_alternative<GroupedQueryAttention>(attention.kind)) continue;
    bytes += kBytesPerHead * shard.layers[i].heads.size() + 2 * attention.head_dim;
  }
  return bytes;
}

// For each table: its cache, and a step's rows on the device, on the host and as numbers.
void AddEngram(const ModelDescription& model, const EngineConfig& engine, Footprint& footprint) {
  const Engram& engram = *model.engram;
  const int64_t rows = engine.max_num_batched_tokens * engram.rows_per_token();
  for (size_t t = 0; t < engram.layers.size(); ++t) {
    const TensorSpec& table = model.tensors[engram.tables[t]];
    const int64_t row_bytes = TableRowsOf(table).bytes();
    footprint.scratch_bytes += 2 * rows * row_bytes;
    footprint.process_bytes +=
        rows * 8 + RowStore::BytesFor(row_bytes, std::min(table.rows, kEngramCacheRows), rows);
  }
}

}  // namespace

Footprint FootprintOf(const ModelDescription& model, const Shard& shard,
                      const EngineConfig& engine) {
  return FootprintOf(model, shard, engine, WeightBytesOf(model, shard));
}

int64_t DiskBytesOf(const ModelDescription& model) {
  int64_t bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    if (tensor.holding == Holding::kOnDisk) bytes += tensor.stored_bytes();
  }
  return bytes;
}

int64_t WeightBytesOf(const ModelDescription& model, const Shard& shard) {
  int64_t bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    bytes += ResidentBytes(tensor, RegionOf(tensor, shard));
  }
  return bytes;
}

Footprint FootprintOf(const ModelDescription& model, const Shard& shard, const EngineConfig& engine,
                      int64_t weight_bytes) {
  Footprint footprint{
      .weight_bytes = weight_bytes,
      .scratch_bytes = ScratchBytes(model, shard, engine),
      .process_bytes = kProcessBytes + kProcessBytesPerTensor * std::ssize(model.tensors)};
  for (size_t i = 0; i < model.layers.size(); ++i) {
    footprint.cache_bytes += CacheBytesOf(model.layers[i].attention, shard.layers[i], engine);
  }
  if (model.engram) AddEngram(model, engine, footprint);
  if (engine.speculation.method == Speculation::Method::kNgram) {  // Its tokens and page tables.
    footprint.process_bytes +=
        4 * (engine.cache_pages * kPageTokens + engine.max_num_seqs * engine.pages_per_sequence());
  }
  // Huge pages leave up to 2 MiB unused in each 256 MiB that a back end maps.
  footprint.process_bytes += (footprint.weight_bytes + footprint.cache_bytes) / 128;
  return footprint;
}

}  // namespace ringlet::model
