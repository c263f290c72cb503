#pragma once

#include <cstdint>

#include "core/exchange.h"
#include "core/speculation.h"
#include "core/tiles.h"
#include "model/description.h"
#include "model/shard.h"

namespace ringlet {

// What a ring is sized for. It is the same on every rank.
struct Capacity {
  int64_t max_model_len = 0;           // Tokens in one sequence.
  int64_t max_num_seqs = 0;            // Sequences that run at one time.
  int64_t max_num_batched_tokens = 0;  // Rows in one step.
  int64_t cache_pages = 0;             // Shared by all sequences.
  DType cache_dtype = DType::kBf16;
  Wire wire = Wire::kBf16;
  bool trained_cache = false;  // A family that has packed rows of its own uses them instead.
  bool prefix_cache = false;
  int64_t snapshots = 0;  // Of what a slot holds apart from its pages, for the prefix cache.
  bool exact = false;     // Results have the same bits however the work is divided.
  Speculation speculation;

  int64_t pages_per_sequence() const { return DivideUp(max_model_len, kPageTokens); }
  // Snapshots are kept as further slots, which no run names.
  int64_t slots_and_snapshots() const { return max_num_seqs + snapshots; }
  int64_t logit_rows() const { return std::min(kLogitRows, max_num_batched_tokens); }
};

// A worker's memory once every buffer has been used. Nothing is allocated after loading.
struct Footprint {
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t scratch_bytes = 0;  // Activations, tables and the collectives' arena.
  int64_t process_bytes = 0;  // Code, stacks, the loader's buffers and Engram's cache.

  int64_t peak_bytes() const { return weight_bytes + cache_bytes + scratch_bytes + process_bytes; }
};

Footprint FootprintOf(const ModelDescription& model, const Shard& shard, const Capacity& capacity);

// The same in two steps, for trying many capacities: only the first walks the table of tensors.
int64_t WeightBytesOf(const ModelDescription& model, const Shard& shard);
Footprint FootprintOf(const ModelDescription& model, const Shard& shard, const Capacity& capacity,
                      int64_t weight_bytes);

// Of the tables that every worker leaves on its disk.
int64_t DiskBytesOf(const ModelDescription& model);

}  // namespace ringlet
