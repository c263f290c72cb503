#pragma once

#include <cstdint>

// The residuals other than a plain sum and mHC.
namespace ringlet::model {

// Several streams. A sublayer reads their mean under a gate for each channel, and adds to each
// under a gate of its own. They take the place of the norms.
struct GatedStreams {
  int64_t count = 0;
  int64_t rank = 0;  // Of the reading's gates.
};

// Attention residuals: each block of layers has a sum of its own, and a sublayer reads a softmax
// mix of the embedding and those sums.
struct DepthBlocks {
  int64_t layers = 0;  // In a block.

  int64_t EntriesOf(int64_t depth) const { return (depth + layers - 1) / layers + 1; }
};

}  // namespace ringlet::model
