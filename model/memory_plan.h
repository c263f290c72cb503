#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/engine_parts.h"

namespace ringlet::model {

// Every buffer of some parts, and the allocations that they lie in.
struct MemoryPlan {
  struct Allocation {
    Buffer::Scope scope;
    Buffer::Memory memory;
    int64_t bytes;
  };
  struct Placed {
    PartKind part;
    int64_t index;
    Buffer buffer;
    int64_t count;  // Of what its scope names.
    size_t allocation;
    int64_t offset;
  };

  std::vector<Allocation> allocations;
  std::vector<Placed> buffers;
};

// A footprint is the sum of the allocations, and a worker makes each of them and no other.
MemoryPlan PlanMemory(std::span<const EnginePart> parts, const EngineConfig& engine,
                      const kernels::MemoryLayout& layout);

}  // namespace ringlet::model
