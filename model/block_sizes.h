#pragma once

#include "model/footprint.h"

// The memory that a rank's blocks need besides their weights. The planner adds it up, and the
// worker allocates by it.
namespace ringlet::model {

// The rows of an Engram table that a worker keeps at hand.
inline constexpr int64_t kEngramCacheRows = 1 << 18;

int64_t WidestExpert(const LayerShard& layer);

// How rows that the model was trained to keep as `trained` are kept.
quant::RowFormat CachedAs(const quant::RowFormat& trained, const EngineConfig& engine);
quant::RowFormat LatentRowsOf(const LatentAttention& attention, const EngineConfig& engine);
// Of a table that stays on disk, its planes joined.
quant::RowFormat TableRowsOf(const TensorSpec& table);

// The most that any block of a shard needs for one row of a step.
struct RowWidths {
  int64_t scratch = 0;  // Floats, which each block uses anew.
  int64_t experts = 0;
  int64_t top_k = 0;
  int64_t selection = 0;  // Entries and blocks of them, which pass from layer to layer.
  int64_t pool = 0;
};
RowWidths WidthsOf(const ModelDescription& model, const Shard& shard, const EngineConfig& engine);

// A layer's pages, and what it keeps for each sequence.
int64_t CacheBytesOf(const AttentionBlock& block, const LayerShard& held,
                     const EngineConfig& engine);

// Whether a sequence has state in its slot, so that its pages alone cannot resume it.
bool HasWindows(const ModelDescription& model);

}  // namespace ringlet::model
