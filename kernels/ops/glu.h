#pragma once

#include <limits>

namespace ringlet::kernels {

// An expert's activation.
//   SwiGLU  silu(min(gate, limit)) * clamp(up, -limit, limit)
//   SiTU    gate_cap * tanh(gate / gate_cap) * sigmoid(gate) * up_cap * tanh(up / up_cap)
struct Glu {
  constexpr bool is_situ() const { return gate_cap > 0; }

  float limit = std::numeric_limits<float>::infinity();
  float gate_cap = 0;
  float up_cap = 0;
};

}  // namespace ringlet::kernels
