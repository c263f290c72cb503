#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "quant/weight_format.h"

// EXL3's tiles. A tile of 16 inputs by 16 outputs is a ring of bits. Each of its 256 values is a
// window of 16 of them, the state, which a codebook turns into a number.
namespace ringlet::quant {

inline constexpr int64_t kTileSide = 16;
inline constexpr int64_t kHadamardBlock = 128;

inline constexpr uint32_t kMcgMultiplier = 0xCBAC1FED;
inline constexpr uint32_t kMul1Multiplier = 0x83DCD12D;
inline constexpr uint32_t k3InstMultiplier = 89226354;
inline constexpr uint32_t k3InstOffset = 64248484;

constexpr int64_t TileBytes(int64_t half_bits) { return 16 * half_bits; }

// Where value `p` of the stream goes.
struct TilePlace {
  int input;
  int output;
};
constexpr TilePlace PlaceInTile(int p) {
  return {p / 8 % 4 * 2 + p % 2 + p / 2 % 2 * 8, p / 32 + p / 4 % 2 * 8};
}

// The ring in 16-bit steps, the earliest bit highest.
inline uint16_t RingWord(const std::byte* tile, int64_t index) {
  uint16_t word = 0;
  std::memcpy(&word, tile + 2 * (index ^ 1), 2);  // It is stored in little-endian 32-bit words.
  return word;
}

uint16_t TrellisState(const std::byte* tile, int half_bits, int p);

// As F16.
uint16_t TrellisValue(Codebook codebook, uint16_t state);

}  // namespace ringlet::quant
