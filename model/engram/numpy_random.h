#pragma once

#include <cstdint>

namespace ringlet::model {

// Reproduces NumPy's `default_rng(seed).integers(bound)`: PCG64, started by a SeedSequence.
class NumpyRandom {
 public:
  explicit NumpyRandom(uint32_t seed);

  // `bound` is above 2^32. For smaller ones NumPy uses half a word at a time.
  uint64_t Below(uint64_t bound);

 private:
  uint64_t Next();

  __uint128_t increment_ = 0;
  __uint128_t state_ = 0;
};

}  // namespace ringlet::model
