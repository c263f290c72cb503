#pragma once

#include <string>
#include <vector>

#include "kernels/ops/backend.h"

namespace ringlet::kernels {

struct KernelCheck {
  std::string name;
  double error =
      0;  // The largest, over the root mean square of what is expected. Infinite for NaN.
  double allowed = 0;

  bool passed() const { return error <= allowed; }
};

// Runs every operation but the collectives on small operands, for every weight format and tile
// size, and compares it with the reference back end. `activations` is what `backend` was made with.
std::vector<KernelCheck> CheckKernels(Backend& backend, Activations activations);

}  // namespace ringlet::kernels
