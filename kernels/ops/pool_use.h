#pragma once

namespace ringlet::kernels {

// What an indexer does with the candidate pool: the best blocks of compressed KV, each scored by
// its best row, to which later layers limit their top-k. The newest block is always among them.
enum class PoolUse { kNone, kMakes, kUses };

}  // namespace ringlet::kernels
