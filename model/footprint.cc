#include "model/footprint.h"

#include <algorithm>

#include "core/units.h"
#include "model/engram/row_store.h"
#include "model/memory_plan.h"
#include "transport/schedule/arena.h"

namespace ringlet::model {
namespace {

constexpr int64_t kProcessBytes = 56 * kMiB;
constexpr int64_t kProcessBytesPerTensor = 2 * kKiB;  // Its description, and its header's entries.

// The cache of rows, and the scales of the rank's sub-tables.
int64_t EngramHostBytes(const RankSetup& rank) {
  const std::optional<Engram>& engram = rank.model.engram;
  const int64_t request = rank.engine.max_num_batched_tokens * rank.shard.engram.size();
  int64_t bytes = 0;
  for (size_t table = 0; engram && table < engram->tables.size(); ++table) {
    const quant::RowFormat format = TableRowsOf(rank.model.tensors[engram->tables[table]]);
    const int64_t rows = engram->RowsOf(table, rank.shard.engram).size();
    bytes += RowStore::BytesFor(format.bytes(), std::min(rows, Engram::kCacheRows), request) +
             (KeepsScales(rank.model, table) ? rows * format.scale_bytes() : 0);
  }
  return bytes;
}

}  // namespace

Footprint FootprintOf(const RankSetup& rank) {
  return FootprintOf(rank, WeightBytesOf(rank.model, rank.shard, rank.layout));
}

int64_t DiskBytesOf(const ModelDescription& model) {
  int64_t bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    if (tensor.holding == Holding::kOnDisk) bytes += tensor.stored_bytes();
  }
  return bytes;
}

int64_t WeightBytesOf(const ModelDescription& model, const Shard& shard,
                      const kernels::MemoryLayout& layout) {
  int64_t bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    if (!tensor.resident()) continue;
    const Region held = RegionOf(tensor, shard);
    bytes += layout.padded(
        tensor.flat() ? 4 * held.rows : layout.weight_bytes(tensor.format, held.rows, held.cols));
  }
  return bytes;
}

Footprint FootprintOf(const RankSetup& rank, int64_t weight_bytes) {
  Footprint footprint{.weight_bytes = weight_bytes,
                      .scratch_bytes = transport::Arena::kBytes,
                      .process_bytes = kProcessBytes +
                                       kProcessBytesPerTensor * std::ssize(rank.model.tensors) +
                                       EngramHostBytes(rank)};
  for (const auto& [scope, memory, bytes] :
       PlanMemory(PartsOf(rank), rank.engine, rank.layout).allocations) {
    if (memory == Buffer::Memory::kHost) {
      footprint.process_bytes += bytes;
    } else if (scope == Buffer::Scope::kPage || scope == Buffer::Scope::kSlot) {
      footprint.cache_bytes += rank.layout.padded(bytes);
    } else {
      footprint.scratch_bytes += rank.layout.padded(bytes);
    }
  }
  // Huge pages leave up to 2 MiB unused in each 256 MiB that a back end maps.
  footprint.process_bytes += (footprint.weight_bytes + footprint.cache_bytes) / 128;
  return footprint;
}

}  // namespace ringlet::model
