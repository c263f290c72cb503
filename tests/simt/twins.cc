// The tensor cores' instructions. Fragments are laid out as the PTX ISA manual says under "Matrix
// Fragments for mma.m16n8k16 with floating point type", "mma.m16n8k32", "Block Scaling" and
// "ldmatrix", and in its terms.
#include "tests/simt/twins.h"

namespace ringlet::kernels::cuda {
namespace {

using Lanes = std::span<void* const, simt::kLanes>;

struct Mma {
  float* c;
  const uint32_t* a;
  uint32_t b[2];
};

uint16_t Element(const uint32_t* registers, int i) { return registers[i / 2] >> i % 2 * 16; }

struct Tiles {
  double a[16][16];
  double b[16][8];
  double products[16][8];
};

// A third of the emulator's time. Its indices are constants, so sanitizers have nothing to find.
[[gnu::no_sanitize("address", "undefined"), gnu::noinline]] void MultiplyTiles(Tiles& tiles) {
  using Pair [[gnu::vector_size(2 * sizeof(double))]] = double;
  for (int row = 0; row < 16; row += 2) {
    Pair sums[2][4] = {};
    for (int k = 0; k < 16; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        const double* b = &tiles.b[k][i % 4 * 2];
        sums[i / 4][i % 4] += tiles.a[row + i / 4][k] * Pair{b[0], b[1]};
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) tiles.products[row + i / 8][i % 8] = sums[i / 8][i % 8 / 2][i % 2];
  }
}

// A device adds a step's products more exactly than F32 would, and then rounds in its own way.
template <float (*kWiden)(uint16_t)>
void Multiply(Lanes lanes) {
  Tiles tiles;
  auto& [a, b, products] = tiles;
  for (int lane = 0; lane < simt::kLanes; ++lane) {
    const Mma& mma = *static_cast<Mma*>(lanes[lane]);
    const int group = lane >> 2;
    const int in_group = lane % 4;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      a[row][in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = kWiden(Element(mma.a, i));
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      b[in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = kWiden(Element(mma.b, i));
  }
  MultiplyTiles(tiles);
  for (int lane = 0; lane < simt::kLanes; ++lane) {
    float* c = static_cast<Mma*>(lanes[lane])->c;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      c[i] = static_cast<float>(c[i] +
                                products[(lane >> 2) + (i >= 2 ? 8 : 0)][lane % 4 * 2 + (i & 1)]);
  }
}

struct ScaledMma : Mma {
  uint8_t scale_a;
  uint8_t scale_b;
};

// With thread selectors of 0, the lower two lanes of each quad give scale_A, and the first scale_B.
template <bool kFp4>
void MultiplyScaled(Lanes lanes) {
  const auto of = [&](int lane) -> const ScaledMma& {
    return *static_cast<ScaledMma*>(lanes[lane]);
  };
  Tiles halves[2];
  for (int lane = 0; lane < simt::kLanes; ++lane) {
    const int group = lane >> 2;
    const int in_group = lane % 4;
    for (int i = 0; i < 16; ++i) {
      const auto code = static_cast<uint8_t>(of(lane).a[i / 4] >> i % 4 * 8);
      if (kFp4) RINGLET_CHECK((code & 0xC3) == 0);  // The padding must be zero.
      const int row = i < 4 || (i >= 8 && i < 12) ? group : group + 8;
      halves[i >= 8].a[row][in_group * 4 + (i & 3)] =
          kFp4 ? quant::kE2m1[code >> 2] : quant::kE4m3.of[code];
    }
    for (int i = 0; i < 8; ++i) {
      halves[i >= 4].b[in_group * 4 + (i & 3)][group] =
          quant::kE4m3.of[of(lane).b[i / 4] >> i % 4 * 8 & 0xFF];
    }
  }
  for (Tiles& half : halves) MultiplyTiles(half);
  for (int lane = 0; lane < simt::kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = (lane >> 2) + (i >= 2 ? 8 : 0);
      const int col = lane % 4 * 2 + (i & 1);
      const double product = (halves[0].products[row][col] + halves[1].products[row][col]) *
                             quant::kE8m0.of[of(row % 8 * 4 + row / 8).scale_a] *
                             quant::kE8m0.of[of(col * 4).scale_b];
      of(lane).c[i] = static_cast<float>(of(lane).c[i] + product);
    }
  }
}

struct Load {
  uint32_t* pairs;
  const uint16_t* row;
};

template <bool kTransposed>
void LoadAll(Lanes lanes) {
  for (void* lane : lanes) simt::RequireShared(static_cast<Load*>(lane)->row, 16);
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](int row, int col) -> uint32_t {
      if (kTransposed) std::swap(row, col);
      return static_cast<Load*>(lanes[8 * matrix + row])->row[col];
    };
    for (int lane = 0; lane < simt::kLanes; ++lane) {
      static_cast<Load*>(lanes[lane])->pairs[matrix] =
          at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

template <class Operands>
void Meet(simt::Combine combine, Operands operands) {
  simt::WarpBarrier(combine, &operands);
}

}  // namespace

void MmaBf16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Meet(Multiply<Bf16ToFloat>, Mma{c, a, {b0, b1}});
}
void MmaF16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Meet(Multiply<F16ToFloat>, Mma{c, a, {b0, b1}});
}
template <bool kFp4>
void ScaledMmaInstruction(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                          uint32_t scale_a, uint32_t scales_b, int byte) {
  if (simt::HasFaultyScaledMma()) byte = 0;
  Meet(MultiplyScaled<kFp4>, ScaledMma{{c, a, {b0, b1}},
                                       static_cast<uint8_t>(scale_a),
                                       static_cast<uint8_t>(scales_b >> 8 * byte)});
}
template void ScaledMmaInstruction<false>(float (&)[4], const uint32_t (&)[4], uint32_t, uint32_t,
                                          uint32_t, uint32_t, int);
template void ScaledMmaInstruction<true>(float (&)[4], const uint32_t (&)[4], uint32_t, uint32_t,
                                         uint32_t, uint32_t, int);
void LoadMatrices(uint32_t (&pairs)[4], const uint16_t* row) {
  Meet(LoadAll<false>, Load{pairs, row});
}
void LoadMatricesTransposed(uint32_t (&pairs)[4], const uint16_t* row) {
  Meet(LoadAll<true>, Load{pairs, row});
}

}  // namespace ringlet::kernels::cuda
