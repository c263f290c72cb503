#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/ops/typed_matrix.h"
#include "quant/row_format.h"

// Small floats and quantised KV rows on the device, by the rules of quant/row_format.h.
namespace ringlet::kernels::cuda {

__device__ inline float FromBits(uint32_t bits) { return std::bit_cast<float>(bits); }
__device__ inline float FirstBf16(uint32_t pair) { return FromBits(pair << 16); }
__device__ inline float SecondBf16(uint32_t pair) { return FromBits(pair & 0xFFFF0000); }

inline constexpr uint32_t kNegativeZeros = 0x80008000;

__device__ inline uint32_t MultiplyBf16(uint32_t a, uint32_t b) {
  return FmaBf16(a, b, kNegativeZeros);
}

// Of a power of two.
__device__ inline int Log2(int value) { return __popc(value - 1); }

// A code's bits are moved to where F32 has them, and a multiply then corrects the exponent's bias.
__device__ inline float FromE4m3(uint32_t code) {
  if ((code & 0x7F) == 0x7F) return FromBits(0x7FC00000);
  return FromBits((code & 0x80) << 24 | (code & 0x7F) << 20) * 0x1p120F;
}
__device__ inline float FromE2m1(uint32_t code) {
  return FromBits((code & 8) << 28 | (code & 7) << 22) * 0x1p126F;
}
__device__ inline float FromE8m0(uint32_t code) {
  return FromBits(code == 0 ? 0x00400000 : code == quant::kE8m0Nan ? 0x7FC00000 : code << 23);
}

__device__ inline float ValueAt(TypedInput x, int64_t row, int64_t col) {
  const int64_t at = row * x.cols + col;
  return x.dtype == DType::kF32 ? reinterpret_cast<const float*>(x.data)[at]
                                : FirstBf16(reinterpret_cast<const uint16_t*>(x.data)[at]);
}
__device__ inline void SetValue(TypedOutput y, int64_t row, int64_t col, float value) {
  const int64_t at = row * y.cols + col;
  if (y.dtype == DType::kF32) {
    reinterpret_cast<float*>(y.data)[at] = value;
  } else {
    reinterpret_cast<uint16_t*>(y.data)[at] = static_cast<uint16_t>(PackBf16(value, 0));
  }
}

// These two need no alignment.
__device__ inline float LoadPlain(DType dtype, const std::byte* array, int64_t index) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(array + index * BytesOf(dtype));
  const uint32_t low = bytes[0] | bytes[1] << 8;
  if (dtype == DType::kF32) return FromBits(low | bytes[2] << 16 | uint32_t{bytes[3]} << 24);
  return dtype == DType::kBf16 ? FirstBf16(low) : WidenF16(low);
}
__device__ inline void StorePlain(DType dtype, std::byte* array, int64_t index, float value) {
  const uint32_t bits = dtype == DType::kF32    ? std::bit_cast<uint32_t>(value)
                        : dtype == DType::kBf16 ? PackBf16(value, 0)
                                                : PackF16(value, 0);
  for (int i = 0; i < BytesOf(dtype); ++i)
    array[index * BytesOf(dtype) + i] = static_cast<std::byte>(bits >> 8 * i);
}

// A RowFormat with its offsets worked out, since a device divides slowly.
struct RowCodec {
  using Code = quant::RowFormat::Code;
  static_assert(static_cast<int>(Code::kCount) == 3, "give a new code its cases below");

  explicit RowCodec(const quant::RowFormat& format)
      : dtype(format.dtype),
        code(format.code),
        width(static_cast<int>(format.width)),
        coded(static_cast<int>(format.coded)),
        block(static_cast<int>(format.block)),
        scales(static_cast<int>(format.code_bytes())),
        plain(static_cast<int>(format.code_bytes() + format.scale_bytes())),
        bytes(static_cast<int>(format.bytes())) {}

  __device__ float Channel(const std::byte* row, int i) const {
    return i < coded ? ScaleAt(row, i) * CodeAt(row, i) : LoadPlain(dtype, row + plain, i - coded);
  }

  // Channels [first, first + 8) as BF16, and zero past the width. `first` is a multiple of 8.
  __device__ uint4 EightAsBf16(const std::byte* row, int first) const {
    const std::byte* start = row + plain + 2 * Max(first - coded, 0);
    if (first >= coded && first + 8 <= width && dtype == DType::kBf16 &&
        reinterpret_cast<uintptr_t>(start) % 16 == 0) {
      return *reinterpret_cast<const uint4*>(start);
    }
    if (first + 8 <= coded && block % 8 == 0) {
      const float scale = ScaleAt(row, first);
      return PackEight([&](int i) { return scale * CodeAt(row, first + i); });
    }
    return PackEight([&](int i) { return first + i < width ? Channel(row, first + i) : 0; });
  }

  // The whole block quantises one row.
  __device__ void Pack(const float* values, std::byte* row) const {
    for (int first = Thread() * block; first < coded; first += Threads() * block) {
      row[scales + first / block] =
          std::byte{quant::ScaleFor(code, values + first, Min(block, coded - first))};
    }
    __syncthreads();
    for (int at = Thread(); at < scales; at += Threads()) {
      if (code == Code::kE4m3) {
        row[at] = std::byte{quant::FloatToE4m3(values[at] / ScaleAt(row, at))};
        continue;
      }
      const float scale = ScaleAt(row, 2 * at);
      const int odd = 2 * at + 1 < coded ? quant::FloatToE2m1(values[2 * at + 1] / scale) : 0;
      row[at] = static_cast<std::byte>(quant::FloatToE2m1(values[2 * at] / scale) | odd << 4);
    }
    for (int i = coded + Thread(); i < width; i += Threads())
      StorePlain(dtype, row + plain, i - coded, values[i]);
  }

  template <class Value>
  __device__ static uint4 PackEight(const Value& value) {
    return {PackBf16(value(0), value(1)), PackBf16(value(2), value(3)),
            PackBf16(value(4), value(5)), PackBf16(value(6), value(7))};
  }

  __device__ float ScaleAt(const std::byte* row, int i) const {
    const auto byte = static_cast<uint32_t>(row[scales + i / block]);
    return code == Code::kFineE2m1 ? FromE4m3(byte) : FromE8m0(byte);
  }
  __device__ float CodeAt(const std::byte* row, int i) const {
    if (code == Code::kE4m3) return FromE4m3(static_cast<uint32_t>(row[i]));
    return FromE2m1(static_cast<uint32_t>(row[i >> 1]) >> (i & 1) * 4);
  }

  DType dtype;
  Code code;
  int width;
  int coded;
  int block;
  int scales;  // Offsets in a row, as is the next.
  int plain;
  int bytes;
};

}  // namespace ringlet::kernels::cuda
