#include "model/engram/numpy_random.h"

#include <array>
#include <bit>

#include "core/error.h"

namespace ringlet::model {
namespace {

constexpr __uint128_t Join(uint64_t high, uint64_t low) { return __uint128_t{high} << 64 | low; }

constexpr __uint128_t kMultiplier = Join(0x2360ED051FC65DA4, 0x4385DF649FCCF645);

constexpr uint32_t Fold(uint32_t word) { return word ^ (word >> 16); }

// A hash whose key moves on with every use.
struct Scrambler {
  uint32_t operator()(uint32_t word) {
    word ^= key;
    key *= step;
    return Fold(word * key);
  }

  uint32_t key;
  uint32_t step;
};

std::array<uint64_t, 4> SeedSequence(uint32_t seed) {
  Scrambler absorb{.key = 0x43B0D7E5, .step = 0x931E8875};
  std::array<uint32_t, 4> pool{seed};
  for (uint32_t& word : pool) word = absorb(word);
  for (const uint32_t& from : pool) {
    for (uint32_t& to : pool) {
      if (&to != &from) to = Fold(0xCA01F9DD * to - 0x4973F715 * absorb(from));
    }
  }
  Scrambler emit{.key = 0x8B51F9DD, .step = 0x58F38DED};
  std::array<uint64_t, 4> words{};
  for (int half = 0; half < 8; ++half) {
    words[half / 2] |= uint64_t{emit(pool[half % 4])} << (half % 2 * 32);
  }
  return words;
}

}  // namespace

NumpyRandom::NumpyRandom(uint32_t seed) {
  const std::array<uint64_t, 4> words = SeedSequence(seed);
  increment_ = Join(words[2], words[3]) * 2 + 1;
  state_ = (increment_ + Join(words[0], words[1])) * kMultiplier + increment_;
}

uint64_t NumpyRandom::Next() {
  state_ = state_ * kMultiplier + increment_;
  return std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
}

uint64_t NumpyRandom::Below(uint64_t bound) {
  RINGLET_CHECK(bound > uint64_t{1} << 32);
  const uint64_t surplus = -bound % bound;  // 2^64 mod bound: these values would bias the result.
  for (;;) {
    const __uint128_t scaled = __uint128_t{Next()} * bound;
    if (static_cast<uint64_t>(scaled) >= surplus) return static_cast<uint64_t>(scaled >> 64);
  }
}

}  // namespace ringlet::model
