#pragma once

namespace ringlet::kernels {

// What an indexer does with the candidate pool: the best blocks of entries, by the best entry of
// each, to which later layers limit their choice. The newest block is always among them.
enum class PoolUse { kNone, kMakes, kUses };

}  // namespace ringlet::kernels
