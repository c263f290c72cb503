#pragma once

#include <cstdint>

// Loops over arrays of any length, for a vector type V; see simd_loops.h.
namespace ringlet::kernels::simd {

// Eight lanes of integers, in the compiler's own vectors. They never cross a function's boundary,
// where their layout would depend on the instruction set.
using Words = uint32_t __attribute__((vector_size(32)));
using Halves = uint16_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(32)));

[[gnu::always_inline]] constexpr int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// A whole vector, or the ragged end of an array.
template <class V, bool kWhole>
struct Lanes {
  int64_t first;
  int64_t count;

  template <class T, class Loader>
  V Read(const T* array, T filler, Loader load) const {
    if constexpr (kWhole) return load(array + first);
    T padded[V::kLanes];
    for (int i = 0; i < V::kLanes; ++i) padded[i] = i < count ? array[first + i] : filler;
    return load(padded);
  }
  template <class T, class Storer>
  void Write(T* array, Storer store) const {
    if constexpr (kWhole) return store(array + first);
    T padded[V::kLanes];
    store(padded);
    for (int i = 0; i < V::kLanes && i < count; ++i) array[first + i] = padded[i];
  }

  V Load(const float* array, float filler = 0) const { return Read(array, filler, V::Load); }
  V LoadBf16(const uint16_t* array) const { return Read(array, uint16_t{0}, V::LoadBf16); }
  void Store(V value, float* array) const {
    Write(array, [&](float* to) { value.Store(to); });
  }
  void StoreBf16(V value, uint16_t* array) const {
    Write(array, [&](uint16_t* to) { value.StoreBf16(to); });
  }
};

template <class V, class Body>
[[gnu::always_inline]] inline void ForLanes(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + V::kLanes <= count; i += V::kLanes) body(Lanes<V, true>{i, V::kLanes});
  if (i < count) body(Lanes<V, false>{i, count - i});
}

template <class V>
float SumOfLanes(V value) {
  float lanes[V::kLanes];
  value.Store(lanes);
  return ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
         ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
}

}  // namespace ringlet::kernels::simd
