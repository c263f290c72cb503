#pragma once

#include <cstdint>

#include "core/speculation.h"
#include "core/tiles.h"
#include "model/description.h"
#include "model/engine_config.h"
#include "model/shard.h"
#include "transport/schedule/exchange.h"

namespace ringlet::model {

// A worker's memory once every buffer has been used. Nothing is allocated after loading.
struct Footprint {
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t scratch_bytes = 0;  // Activations, tables and the collectives' arena.
  int64_t process_bytes = 0;  // Code, stacks, the loader's buffers and Engram's cache.

  int64_t peak_bytes() const { return weight_bytes + cache_bytes + scratch_bytes + process_bytes; }
};

Footprint FootprintOf(const ModelDescription& model, const Shard& shard,
                      const EngineConfig& engine);

// The same in two steps, for trying many capacities: only the first walks the table of tensors.
int64_t WeightBytesOf(const ModelDescription& model, const Shard& shard);
Footprint FootprintOf(const ModelDescription& model, const Shard& shard, const EngineConfig& engine,
                      int64_t weight_bytes);

// Of the tables that every worker leaves on its disk.
int64_t DiskBytesOf(const ModelDescription& model);

}  // namespace ringlet::model
