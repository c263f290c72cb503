#pragma once

#include <cstdint>

#include "core/extent.h"
#include "kernels/ops/views.h"

namespace ringlet::worker {

// How the forward pass meets the other ranks. Like a back end's operations, calls only enqueue.
// Every rank makes the same calls, and gets the same bits.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual Rank rank() const = 0;
  virtual int ranks() const = 0;

  // Replaces the values with their sum over the ranks.
  virtual void AllReduce(DeviceSpan<float> values) = 0;
  virtual void AllReduce(DeviceSpan<int64_t> values) = 0;
};

}  // namespace ringlet::worker
