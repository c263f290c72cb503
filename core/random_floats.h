#pragma once

#include <cstdint>
#include <vector>

#include "core/hash.h"

namespace ringlet::inline core {

// Evenly spread from -reach to reach, and the same for the same seed.
inline std::vector<float> RandomFloats(uint64_t seed, int64_t count, float reach = 1) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = reach * 0x1p-31F * static_cast<float>(static_cast<int32_t>(Mix(seed, i)));
  }
  return values;
}

}  // namespace ringlet::inline core
