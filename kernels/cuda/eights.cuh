#pragma once

#include "kernels/cuda/numbers.cuh"

// Conversions of eight consecutive values at a time, in pairs and with no branch. Eight BF16 values
// are a uint4. BF16 holds every code times its scale exactly.
namespace ringlet::kernels::cuda {

// A scale in both halves, from the low byte. An E8M0 NaN becomes infinite, and 2^-127 zero.
__device__ inline uint32_t E8m0Pair(uint32_t byte) { return Permute(byte, 0, 0x4040) << 7; }

// The two E4M3 codes that `selector` puts in bytes 0 and 2, with their signs in bytes 1 and 3.
__device__ inline uint32_t E4m3Pair(uint2 codes, uint32_t selector) {
  constexpr uint32_t kBiasCorrection = 0x7B807B80;  // 2^120
  return MultiplyBf16(Permute(codes.x, codes.y, selector) << 4 & 0x87F087F0, kBiasCorrection);
}

__device__ inline uint4 WidenE4m3(uint2 codes) {
  return {E4m3Pair(codes, 0x9180), E4m3Pair(codes, 0xB3A2), E4m3Pair(codes, 0xD5C4),
          E4m3Pair(codes, 0xF7E6)};
}

// Each magnitude picks its high and its low byte from a table of eight.
__device__ inline uint4 WidenE2m1(uint32_t codes) {
  const uint32_t magnitudes = codes & 0x77777777;
  const auto four = [&](uint32_t picks, uint32_t signs) {
    const uint32_t low = Permute(0xC0800000, 0xC0804000, picks);
    const uint32_t high =
        Permute(0x3F3F3F00, 0x40404040, picks) | (Permute(codes << 4, codes, signs) & 0x80808080);
    return uint2{Permute(low, high, 0x5140), Permute(low, high, 0x7362)};
  };
  const uint2 first = four(magnitudes, 0x5140);
  const uint2 second = four(magnitudes >> 16, 0x7362);
  return {first.x, first.y, second.x, second.y};
}

__device__ inline uint4 Scaled(uint4 values, uint32_t scale) {
  return {MultiplyBf16(values.x, scale), MultiplyBf16(values.y, scale),
          MultiplyBf16(values.z, scale), MultiplyBf16(values.w, scale)};
}

struct Eight {
  __device__ static Eight FromBf16(uint4 pairs) {
    return {{FirstBf16(pairs.x), SecondBf16(pairs.x), FirstBf16(pairs.y), SecondBf16(pairs.y),
             FirstBf16(pairs.z), SecondBf16(pairs.z), FirstBf16(pairs.w), SecondBf16(pairs.w)}};
  }

  // From column `first` of a row on, with zeros from column `end` on.
  __device__ static Eight Load(TypedInput x, int row, int first, int end) {
    const std::byte* start = x.Row(row) + first * BytesOf(x.dtype);
    if (first + 8 <= end && reinterpret_cast<uintptr_t>(start) % 16 == 0) {
      if (x.dtype != DType::kF32) return FromBf16(*reinterpret_cast<const uint4*>(start));
      const float4 a = reinterpret_cast<const float4*>(start)[0];
      const float4 b = reinterpret_cast<const float4*>(start)[1];
      return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
    Eight eight{};
#pragma unroll
    for (int i = 0; i < 8; ++i) eight.of[i] = first + i < end ? ValueAt(x, row, first + i) : 0;
    return eight;
  }

  __device__ uint4 ToBf16() const {
    return RowCodec::PackEight([&](int i) { return of[i]; });
  }

  float of[8];
};

}  // namespace ringlet::kernels::cuda
