#pragma once

#include "kernels/cuda/numbers.cuh"

namespace ringlet::kernels::cuda {

// Where a row of the KV cache is. Null stands for zeros.
struct RowRef {
  const RowCodec* codec = nullptr;
  const std::byte* bytes = nullptr;
};

// Rows of BF16 in shared memory, laid out for the tensor cores.
struct RowTile {
  // Zeros pad a row to two MMA steps in K. Eight more values put the next row on other banks.
  static constexpr int PitchFor(int64_t width) { return static_cast<int>(RoundUp(width, 32)) + 8; }
  static constexpr int64_t BytesFor(int64_t rows, int64_t width) {
    return 2 * rows * PitchFor(width);
  }

  __device__ uint16_t* Row(int row) const { return data + row * pitch; }

  // The block fills `rows` rows. find(row) is called once by each of 8 lanes, and gives a function
  // from a first channel to 8 values.
  template <class Find>
  __device__ void Fill(int rows, const Find& find) const {
    for (int row = Thread() / 8; row < rows; row += Threads() / 8) {
      const auto eight = find(row);
      for (int first = Thread() % 8 * 8; first < pitch - 8; first += 64)
        *reinterpret_cast<uint4*>(Row(row) + first) = eight(first);
    }
  }

  // find(row) gives a RowRef.
  template <class Find>
  __device__ void Unpack(int rows, const Find& find) const {
    Fill(rows, [&](int row) {
      return [ref = find(row)](int first) {
        return ref.bytes == nullptr ? uint4{} : ref.codec->EightAsBf16(ref.bytes, first);
      };
    });
  }

  // find(row) gives `width` floats, or null for zeros.
  template <class Find>
  __device__ void Round(int rows, int width, const Find& find) const {
    Fill(rows, [&](int row) {
      return [values = find(row), width](int first) {
        return RowCodec::PackEight(
            [&](int i) { return values != nullptr && first + i < width ? values[first + i] : 0; });
      };
    });
  }

  // The lane's row for loading the 16 by 16 square at (row, col).
  __device__ const uint16_t* Square(int row, int col) const {
    return Row(row + Lane() % 16) + col + Lane() / 16 * 8;
  }

  uint16_t* data;
  int pitch;
};

// A warp's dot products of 16 queries with 8 keys, as the operand `c` of an Mma.
__device__ inline void DotTiles(const RowTile& queries, int first_query, const RowTile& keys,
                                int first_key, float (&dots)[4]) {
  float odd[4] = {};  // A second chain of sums, so that each need not wait for the last.
  for (int channel = 0; channel < keys.pitch - 8; channel += 32) {
    uint32_t key[4];
    uint32_t query[4];
    LoadMatrices(key, keys.Row(first_key + Lane() % 8) + channel + Lane() / 8 * 8);
    LoadMatrices(query, queries.Square(first_query, channel));
    MmaBf16(dots, query, key[0], key[1]);
    LoadMatrices(query, queries.Square(first_query, channel + 16));
    MmaBf16(odd, query, key[2], key[3]);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) dots[i] += odd[i];
}

// One thread's dot product in F32, for any shape.
__device__ inline float Dot(const float* query, const RowRef& key) {
  float sum = 0;
  for (int i = 0; i < key.codec->width; ++i) sum += query[i] * key.codec->Channel(key.bytes, i);
  return sum;
}

}  // namespace ringlet::kernels::cuda
