#pragma once

#include "kernels/cuda/numbers.cuh"
#include "kernels/cuda/nvfp4.cuh"
#include "kernels/cuda/weight_layout.h"
#include "kernels/ops/general_weight.h"
#include "quant/csf_plane.h"
#include "quant/weights/all.h"

// Decoders turn one group of a panel, in shared memory, into tensor-core operands, in registers.
//
// A lane has 8 of the group's 32 inputs, for rows Lane() / 4 and Lane() / 4 + 8. They are in their
// own order, so that a GEMM can read activations in place. Only EXL3's are not: see InputAt.
//
// A decoder is made for one panel, and is given its groups in rising order. A format needs none of
// its own, except for speed.
namespace ringlet::kernels::cuda {

// Which input of a group is the (slot % 8)th of the lanes with Lane() % 4 == slot / 8.
constexpr int InputAt(WeightKernel kernel, int slot) {
  if (kernel != WeightKernel::kExl3) return slot;
  const int i = slot % 8;
  return static_cast<int>(i / 4 * quant::kTileSide) + quant::PlaceInTile(slot - i + i % 4).input;
}

// [the group's half][the operand `a` of an Mma].
struct Operands {
  // Pair i is slots 2 * i and 2 * i + 1, of the lane's first or second row.
  __device__ uint32_t& Pair(int row, int i) { return pairs[i / 2][i % 2 * 2 + row]; }
  __device__ void SetRow(int row, uint4 values) {
    Pair(row, 0) = values.x;
    Pair(row, 1) = values.y;
    Pair(row, 2) = values.z;
    Pair(row, 3) = values.w;
  }

  uint32_t pairs[2][4];
};

struct PanelOf {
  const Weight& weight;
  const WeightLayout& layout;
  int panel;

  // Rows past the matrix's end have the last one's scales.
  __device__ int64_t RowOfLane(int row) const {
    return Min(panel * kPanelRows + row * 8 + Lane() / 4, weight.rows - 1);
  }
};

// The lane's codes of its first or second row.
template <class Codes>
__device__ Codes LaneCodes(const std::byte* group, int row) {
  return reinterpret_cast<const Codes*>(group)[row * kLanes + Lane()];
}

// The small floats at the top of both halves of `word`, as BF16. Their bits are moved to where BF16
// has them, and a multiplication then corrects the exponent's bias.
template <int kExponentBits, int kMantissaBits>
__device__ uint32_t WidenPair(uint32_t word) {
  constexpr uint32_t kSizes = ((1U << (kExponentBits + kMantissaBits)) - 1) * 0x10001
                              << (15 - kExponentBits - kMantissaBits);
  constexpr uint32_t kCorrection = (2 * 127 - ((1U << (kExponentBits - 1)) - 1)) * 0x10001 << 7;
  return MultiplyBf16((word & kNegativeZeros) | (word & kSizes) >> (8 - kExponentBits),
                      kCorrection);
}

struct Bf16Decoder {
  static constexpr int kMaxGroupBytes = 1024;
  static constexpr int kParts = 1;  // Operands whose sum is the weight.
  static constexpr bool kF16 = false;

  __device__ explicit Bf16Decoder(const PanelOf&) {}

  __device__ void Decode(const std::byte* group, int, Operands (&parts)[kParts]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) parts[0].SetRow(row, LaneCodes<uint4>(group, row));
  }
};

// The rows of FP8's grid that a lane needs.
class Fp8Scales {
 public:
  __device__ explicit Fp8Scales(const PanelOf& of)
      : grid_(reinterpret_cast<const float*>(of.weight.data + of.layout.scales)),
        shift_(Log2(of.weight.format.block_cols)),
        last_(of.layout.scale_pitch / 4 - 1) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int grid_row = static_cast<int>(of.RowOfLane(row)) >> Log2(of.weight.format.block_rows);
      rows_[row] = grid_row * (last_ + 1);
    }
    // They are read outside the pipeline, which a trip to memory would stall.
    for (int block = 8 * Lane(); block <= last_; block += 8 * kLanes)
      Prefetch(grid_ + rows_[0] + block);
  }

  __device__ float At(int row, int input) const {
    return grid_[rows_[row] + Min(input >> shift_, last_)];
  }

 private:
  const float* grid_;
  int rows_[2];  // Offsets, since two more pointers would spill registers.
  int shift_;
  int last_;
};

// For blocks at least a group wide. The scaled weight is rounded to BF16, which changes nothing if
// the scale is a power of two.
class Fp8Decoder {
 public:
  static constexpr int kMaxGroupBytes = 512;
  static constexpr int kParts = 1;
  static constexpr bool kF16 = false;

  __device__ explicit Fp8Decoder(const PanelOf& of) : scales_(of) {}

  __device__ void Decode(const std::byte* group, int index, Operands (&parts)[kParts]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      // In two terms: a rounded scale would push a whole block the same way.
      const float scale = scales_.At(row, index * kGroupInputs);
      const uint32_t high = PackBf16(scale, scale);
      const uint32_t low = PackBf16(scale - FirstBf16(high), scale - FirstBf16(high));
      const auto codes = LaneCodes<uint2>(group, row);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t values = WidenPair<4, 3>(__byte_perm(codes.x, codes.y, 0x1000 + 0x2020 * i));
        parts[0].Pair(row, i) = FmaBf16(values, high, MultiplyBf16(values, low));
      }
    }
  }

 private:
  Fp8Scales scales_;
};

// The general kernel's decoding: writes the lane's own part of a group, as a plain F32 matrix has
// it. The loop is rolled, so that a format costs few instructions to compile and few registers.
__device__ inline void DecodeGeneralGroup(const quant::PackedMatrix& whole, int panel, int index,
                                          float* group) {
  quant::WithFormat(whole.format.encoding, [&]<class Format>(Format) {
    if constexpr (quant::Elementwise<Format>) {
#pragma unroll 1
      for (int i = 0; i < 16; ++i) {
        const int row = panel * static_cast<int>(kPanelRows) + i / 8 * 8 + Lane() / 4;
        const int col = index * kGroupInputs + Lane() % 4 * 8 + i % 8;
        group[(i / 8 * kLanes + Lane()) * 8 + i % 8] =
            row < whole.rows && col < whole.cols ? Format::At(whole, row, col) : 0;
      }
    }
  });
}

// Any plain, block FP8 or general matrix, as three BF16 terms that leave out nothing of an F32.
class ExactDecoder {
 public:
  static constexpr int kMaxGroupBytes = 2048;
  static constexpr int kParts = 3;
  static constexpr bool kF16 = false;

  __device__ explicit ExactDecoder(const PanelOf& of)
      : scales_(of),
        f32_(of.weight.kernel == WeightKernel::kGeneral || of.weight.format.dtype == DType::kF32),
        fp8_(of.weight.kernel == WeightKernel::kFp8) {}

  __device__ void Decode(const std::byte* group, int index, Operands (&parts)[kParts]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float first = ValueAt(group, index, row, 2 * i);
        float second = ValueAt(group, index, row, 2 * i + 1);
#pragma unroll
        for (Operands& part : parts) {
          const uint32_t pair = part.Pair(row, i) = PackBf16(first, second);
          first -= FirstBf16(pair);
          second -= SecondBf16(pair);
        }
      }
    }
  }

 private:
  __device__ float ValueAt(const std::byte* group, int index, int row, int slot) const {
    const int lane_start = (row * kLanes + Lane()) * 8;
    if (fp8_) {
      return FromE4m3(static_cast<uint32_t>(group[lane_start + slot])) *
             scales_.At(row, index * kGroupInputs + Lane() % 4 * 8 + slot);
    }
    if (f32_) return reinterpret_cast<const float*>(group)[lane_start + slot];
    return WidenF16(reinterpret_cast<const uint16_t*>(group)[lane_start + slot]);
  }

  Fp8Scales scales_;
  bool f32_;
  bool fp8_;
};

// MXFP4's scale bytes follow their group's codes.
struct InlineExponents {
  __device__ explicit InlineExponents(const PanelOf&) {}
  __device__ static void Read(const std::byte* group, int, uint32_t (&bytes)[2]) {
#pragma unroll
    for (int row = 0; row < 2; ++row)
      bytes[row] =
          static_cast<uint32_t>(group[kPanelRows * kGroupInputs / 2 + row * 8 + Lane() / 4]);
  }
};

class CsfExponents {
 public:
  __device__ explicit CsfExponents(const PanelOf& of) {
    const auto* panel = reinterpret_cast<const WeightLayout::CsfPanel*>(
        of.weight.data + of.layout.scales + int64_t{of.panel} * of.layout.scale_pitch);
    masks_ = reinterpret_cast<const uint16_t*>(panel + 1);
    for (int group = 16 * Lane(); group < of.layout.groups; group += 16 * kLanes)
      Prefetch(masks_ + group);
    bases_ = panel->bases[Lane() / 4] | panel->bases[Lane() / 4 + 8] << 8;
    next_ = reinterpret_cast<const uint32_t*>(of.weight.data + of.layout.extras) +
            panel->first_exception;
    left_ = panel->end_exception - panel->first_exception;
  }

  __device__ void Read(const std::byte*, int index, uint32_t (&bytes)[2]) {
    const uint32_t bits = masks_[index] >> Lane() / 4;
    bytes[0] = (bases_ & 0xFF) + (bits & 1);
    bytes[1] = (bases_ >> 8) + (bits >> 8 & 1);
    for (; left_ > 0 && quant::PositionOf(*next_) < (index + 1) * kPanelRows; ++next_, --left_) {
      const int64_t row = quant::PositionOf(*next_) - index * kPanelRows;
      if (row == Lane() / 4) bytes[0] = *next_ >> 24;
      if (row == Lane() / 4 + 8) bytes[1] = *next_ >> 24;
    }
  }

 private:
  const uint16_t* masks_;
  const uint32_t* next_;  // Exception.
  uint32_t left_;
  uint32_t bases_;
};

// BF16 holds every scaled value exactly.
template <class Exponents>
class Mxfp4Decoder {
 public:
  static constexpr int kMaxGroupBytes = 272;
  static constexpr int kParts = 1;
  static constexpr bool kF16 = false;

  __device__ explicit Mxfp4Decoder(const PanelOf& of) : exponents_(of) {}

  __device__ void Decode(const std::byte* group, int index, Operands (&parts)[kParts]) {
    uint32_t bytes[2];
    exponents_.Read(group, index, bytes);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t scales = Max(bytes[row] * 0x00800080, 0x00400040);  // 2^-127 is subnormal.
      const auto codes = LaneCodes<uint32_t>(group, row);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t nibbles = __byte_perm(codes << 4, codes, 0x4000 + 0x1010 * i);  // Of byte i.
        parts[0].Pair(row, i) = MultiplyBf16(WidenPair<2, 1>(nibbles), scales);
      }
    }
  }

 private:
  Exponents exponents_;
};

// It leaves out the global scale.
struct Nvfp4Decoder {
  static constexpr int kMaxGroupBytes = 288;
  static constexpr int kParts = 1;
  static constexpr bool kF16 = false;

  __device__ explicit Nvfp4Decoder(const PanelOf&) {}

  __device__ void Decode(const std::byte* group, int, Operands (&parts)[kParts]) const {
    const uint32_t scales = reinterpret_cast<const uint32_t*>(group)[Nvfp4ScaleWord()];
#pragma unroll
    for (int row = 0; row < 2; ++row)
      parts[0].SetRow(row, WidenNvfp4(LaneCodes<uint32_t>(group, row), scales, row));
  }
};

// EXL3's tiles were made for this operand: a lane has values 8 * Lane() to 8 * Lane() + 7 of each.
class TrellisDecoder {
 public:
  static constexpr int kMaxGroupBytes = 512;
  static constexpr int kParts = 1;
  static constexpr bool kF16 = true;

  __device__ explicit TrellisDecoder(const PanelOf& of)
      : half_bits_(of.weight.format.half_bits), codebook_(of.weight.format.codebook) {}

  __device__ void Decode(const std::byte* group, int, Operands (&parts)[kParts]) const {
    const int words = 4 * half_bits_;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      // Both states lie in the 32 bits that end where the second does.
      const int first = 8 * Lane() + 2 * pair;
      const int end = (first + 2) * half_bits_ / 2;
      const int last = (end - 1) / 32;
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        const uint32_t* ring = reinterpret_cast<const uint32_t*>(group) + tile * words;
        const uint32_t window = __funnelshift_r(ring[last], ring[last == 0 ? words - 1 : last - 1],
                                                32 * (last + 1) - end);
        parts[0].Pair(pair / 2, 2 * tile + pair % 2) =
            ValuesOf(window >> (half_bits_ + 1) / 2 & 0xFFFF, window & 0xFFFF);
      }
    }
  }

 private:
  __device__ uint32_t ValuesOf(uint32_t first, uint32_t second) const {
    if (codebook_ == quant::Codebook::kMul1) {
      // Adding a small number to the bits of 1024 adds it to the value.
      const auto sum = [](uint32_t state) {
        return __dp4a(state * quant::kMul1Multiplier, 0x01010101U, 0x6400U);
      };
      return FmaF16(sum(first) | sum(second) << 16, 0x1EEE1EEE, 0xC931C931);
    }
    const auto halves = [&](uint32_t state) {
      const uint32_t x = codebook_ == quant::Codebook::kMcg
                             ? state * quant::kMcgMultiplier
                             : state * quant::k3InstMultiplier + quant::k3InstOffset;
      return (x & 0x8FFF8FFF) ^ 0x3B603B60;
    };
    const uint32_t a = halves(first);
    const uint32_t b = halves(second);
    constexpr uint32_t kOnes = 0x3C003C00;
    return FmaF16((a & 0xFFFF) | b << 16, kOnes, a >> 16 | (b & 0xFFFF0000));
  }

  int half_bits_;
  quant::Codebook codebook_;
};

// Calls use(std::type_identity<Decoder>()) with the fastest decoder that takes the matrix. Each
// call is inlined, so a decoder is named once.
template <class Use>
__device__ void WithDecoder(const Weight& weight, bool may_round, const Use& use) {
  switch (weight.kernel) {
    case WeightKernel::kMxfp4:
      return use(std::type_identity<Mxfp4Decoder<InlineExponents>>());
    case WeightKernel::kMxfp4Csf:
      return use(std::type_identity<Mxfp4Decoder<CsfExponents>>());
    case WeightKernel::kNvfp4:
      return use(std::type_identity<Nvfp4Decoder>());
    case WeightKernel::kExl3:
      return use(std::type_identity<TrellisDecoder>());
    case WeightKernel::kPlain:
      if (weight.format.dtype == DType::kBf16) return use(std::type_identity<Bf16Decoder>());
      break;
    case WeightKernel::kFp8:
      if (weight.format.block_cols >= kGroupInputs && may_round)
        return use(std::type_identity<Fp8Decoder>());
      break;
    case WeightKernel::kGeneral:
      break;
  }
  use(std::type_identity<ExactDecoder>());
}

}  // namespace ringlet::kernels::cuda
