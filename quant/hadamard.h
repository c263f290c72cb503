#pragma once

#include <cmath>
#include <cstdint>

namespace ringlet::quant {

// The orthonormal Hadamard transform, in place, of `size` values that lie `stride` apart. `size` is
// a power of two.
template <class T>
void Hadamard(T* values, int64_t size, int64_t stride = 1) {
  for (int64_t half = 1; half < size; half *= 2) {
    for (int64_t first = 0; first < size; first += 2 * half) {
      for (int64_t i = first; i < first + half; ++i) {
        const T a = values[i * stride];
        const T b = values[(i + half) * stride];
        values[i * stride] = a + b;
        values[(i + half) * stride] = a - b;
      }
    }
  }
  const T scale = 1 / std::sqrt(static_cast<T>(size));
  for (int64_t i = 0; i < size; ++i) values[i * stride] *= scale;
}

}  // namespace ringlet::quant
