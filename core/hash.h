#pragma once

#include <cstdint>
#include <string_view>

namespace ringlet::inline core {

// Folds `value` into `state` through the SplitMix64 finaliser. It serves as a hash and as a
// counter-based random generator, and is the same on every machine. It is not cryptographic.
constexpr uint64_t Mix(uint64_t state, uint64_t value) {
  uint64_t x = state + (value + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

constexpr uint64_t MixText(uint64_t state, std::string_view text) {
  for (const char c : text) state = Mix(state, static_cast<unsigned char>(c));
  return Mix(state, text.size());
}

}  // namespace ringlet::inline core
