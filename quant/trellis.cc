#include "quant/trellis.h"

namespace ringlet::quant {

uint16_t TrellisState(const std::byte* tile, int half_bits, int p) {
  const int words = 8 * half_bits;
  const int end = (p + 1) * half_bits / 2;
  const int last = (end - 1) / 16;
  const uint32_t window =
      uint32_t{RingWord(tile, (last + words - 1) % words)} << 16 | RingWord(tile, last);
  return window >> (16 * (last + 1) - end);
}

uint16_t TrellisValue(Codebook codebook, uint16_t state) {
  if (codebook == Codebook::kMul1) {
    const uint32_t x = state * kMul1Multiplier;
    const uint32_t sum = (x & 255) + (x >> 8 & 255) + (x >> 16 & 255) + (x >> 24);
    return FloatToF16(static_cast<float>(1024 + sum) * F16ToFloat(0x1EEE) + F16ToFloat(0xC931));
  }
  const uint32_t x =
      codebook == Codebook::kMcg ? state * kMcgMultiplier : state * k3InstMultiplier + k3InstOffset;
  const uint32_t halves = (x & 0x8FFF8FFF) ^ 0x3B603B60;
  return FloatToF16(F16ToFloat(halves & 0xFFFF) + F16ToFloat(halves >> 16));
}

}  // namespace ringlet::quant
