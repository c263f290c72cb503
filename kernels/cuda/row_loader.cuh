#pragma once

#include "kernels/cuda/eights.cuh"
#include "kernels/cuda/row_tiles.cuh"

// Moves rows of the KV cache to a RowTile in two steps, so that the next tile's loads are in flight
// while this one is multiplied. A row is cut in pieces of 16 bytes: its codes, then its BF16
// values.
namespace ringlet::kernels::cuda {

// Whether there are loaders for the format, and how much they need.
struct RowPieces {
  RowPieces() = default;
  RowPieces(const quant::RowFormat& format, const void* rows) {
    const RowCodec codec(format);
    const bool fp4 = format.code != RowCodec::Code::kE4m3;
    // A piece has one scale or, with fine scales, two.
    const bool blocks_fit =
        format.code == RowCodec::Code::kFineE2m1
            ? format.block == 16
            : std::has_single_bit<uint64_t>(format.block) && format.block >= (fp4 ? 32 : 16);
    const bool has_plain = format.coded < format.width;
    const auto address = reinterpret_cast<uintptr_t>(rows);
    loadable = format.width % 32 == 0 && format.coded % 32 == 0 && address % 2 == 0 &&
               (format.coded == 0 || blocks_fit) && (!has_plain || format.dtype == DType::kBf16);
    aligned = (address | codec.bytes | (has_plain ? codec.plain : 0)) % 16 == 0;
    coded = codec.coded / 8;
    plain = (codec.width - codec.coded) / 8;
  }

  RowPieces operator|(RowPieces other) const {
    other.loadable &= loadable;
    other.aligned &= aligned;
    other.coded = std::max(other.coded, coded);
    other.plain = std::max(other.plain, plain);
    return other;
  }

  bool loadable = true;
  bool aligned = true;
  int coded = 0;  // In eights of channels, as is the next.
  int plain = 0;
};

struct AlignedPiece {
  __device__ void Load(const std::byte* start) {
    words = __ldcg(reinterpret_cast<const uint4*>(start));
  }
  __device__ uint4 Take(const std::byte*) const { return words; }
  __device__ static int Misalignment(const std::byte*) { return 0; }

  uint4 words;
};

// It reads the aligned words that it touches. Allocations are padded beyond that.
struct UnalignedPiece {
  __device__ void Load(const std::byte* start) {
    const auto* first = reinterpret_cast<const uint32_t*>(start - Misalignment(start));
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = __ldca(first + i);
    words[4] = Misalignment(start) > 0 ? __ldca(first + 4) : 0;
  }
  __device__ uint4 Take(const std::byte* start) const {
    const auto at = [&](int i) {
      return __funnelshift_r(words[i], words[i + 1], 8 * Misalignment(start));
    };
    return {at(0), at(1), at(2), at(3)};
  }
  __device__ static int Misalignment(const std::byte* start) {
    return static_cast<int>(reinterpret_cast<uintptr_t>(start) % 4);
  }

  uint32_t words[5];
};

// A block of 256 threads loads kRows rows. Each thread has one row, and of that up to kCoded eights
// of coded channels and kPlain of BF16 ones.
template <int kRows, int kCoded, int kPlain, class Piece>
class RowLoader {
 public:
  static constexpr int kThreadsInRow = 256 / kRows;

  static bool Takes(const RowPieces& pieces) {
    return pieces.loadable && pieces.coded <= kThreadsInRow * kCoded &&
           pieces.plain <= kThreadsInRow * kPlain &&
           (pieces.aligned || std::is_same_v<Piece, UnalignedPiece>);
  }

  // Neighbouring lanes have different rows, whose stores fall on different banks.
  __device__ static int row() { return Warp() % (kRows / 8) * 8 + Lane() % 8; }

  __device__ void Fetch(const RowCodec& codec, const std::byte* bytes) {
    start_ = bytes + 16 * Part();
    code_ = codec.code;
    coded_pieces_ = codec.scales / 16 - Part();
    if constexpr (kCoded > 0)
      code_ == Code::kE4m3 ? FetchCodes<2>(codec, bytes) : FetchCodes<4>(codec, bytes);
    if constexpr (kPlain > 0) {
      plain_at_ = codec.plain;
      first_plain_ = codec.coded / 8;
      plain_pieces_ = (codec.width - codec.coded) / 8 - Part();
#pragma unroll
      for (int i = 0; i < kPlain; ++i) {
        if (i * kThreadsInRow < plain_pieces_) plain_[i].Load(start_ + plain_at_ + i * kStride);
      }
    }
  }

  __device__ void Store(const RowTile& tile) const {
    auto* eights = reinterpret_cast<uint4*>(tile.Row(row()));
    if constexpr (kCoded > 0) code_ == Code::kE4m3 ? StoreE4m3(eights) : StoreE2m1(eights);
#pragma unroll
    for (int i = 0; i < kPlain; ++i) {
      if (i * kThreadsInRow < plain_pieces_)
        eights[first_plain_ + Part() + i * kThreadsInRow] = plain_[i].Take(start_ + plain_at_);
    }
  }

 private:
  using Code = RowCodec::Code;
  static constexpr int kStride = 16 * kThreadsInRow;  // Between a thread's pieces.

  __device__ static int Part() { return Warp() / (kRows / 8) * 4 + Lane() / 8; }

  // A piece has kEights eights. Its scale comes with the aligned word that it lies in.
  template <int kEights>
  __device__ void FetchCodes(const RowCodec& codec, const std::byte* bytes) {
    const int skew = Piece::Misalignment(bytes);
    const auto* words = reinterpret_cast<const uint32_t*>(bytes - skew + codec.scales);
#pragma unroll
    for (int i = 0; i < kCoded / kEights; ++i) {
      const unsigned at = skew + (8 * kEights * (Part() + i * kThreadsInRow) >> Log2(codec.block));
      shifts_[i] = 8 * at;
      if (i * kThreadsInRow >= coded_pieces_) continue;
      codes_[i].Load(start_ + i * kStride);
      scales_[i] = __ldcg(words + at / 4);
    }
  }
  __device__ uint32_t ScalesOf(int i) const { return __funnelshift_r(scales_[i], 0, shifts_[i]); }

  __device__ void StoreE4m3(uint4* eights) const {
#pragma unroll
    for (int i = 0; i < kCoded / 2; ++i) {
      if (i * kThreadsInRow >= coded_pieces_) break;
      const uint4 words = codes_[i].Take(start_);
      uint4* to = eights + 2 * (Part() + i * kThreadsInRow);
      to[0] = Scaled(WidenE4m3({words.x, words.y}), E8m0Pair(ScalesOf(i)));
      to[1] = Scaled(WidenE4m3({words.z, words.w}), E8m0Pair(ScalesOf(i)));
    }
  }

  __device__ void StoreE2m1(uint4* eights) const {
#pragma unroll
    for (int i = 0; i < kCoded / 4; ++i) {
      if (i * kThreadsInRow >= coded_pieces_) break;
      const uint4 words = codes_[i].Take(start_);
      const uint32_t both =
          code_ == Code::kFineE2m1 ? FineScales(ScalesOf(i)) : E8m0Pair(ScalesOf(i));
      const uint32_t first = Permute(both, 0, 0x1010);
      const uint32_t second = Permute(both, 0, 0x3232);
      uint4* to = eights + 4 * (Part() + i * kThreadsInRow);
      to[0] = Scaled(WidenE2m1(words.x), first);
      to[1] = Scaled(WidenE2m1(words.y), first);
      to[2] = Scaled(WidenE2m1(words.z), second);
      to[3] = Scaled(WidenE2m1(words.w), second);
    }
  }

  // Two E4M3 scales. Only NaN has its sign set, and it must not become a number.
  __device__ static uint32_t FineScales(uint32_t bytes) {
    return E4m3Pair({bytes, 0}, 0x9180) | Permute(bytes, 0, 0x9988);
  }

  const std::byte* start_ = nullptr;
  Code code_ = Code::kE4m3;
  int coded_pieces_ = 0;  // From the thread's first on, as is plain_pieces_.
  int plain_pieces_ = 0;
  int plain_at_ = 0;
  int first_plain_ = 0;
  Piece codes_[Max(kCoded / 2, 1)] = {};
  uint32_t scales_[Max(kCoded / 2, 1)] = {};
  uint32_t shifts_[Max(kCoded / 2, 1)] = {};
  Piece plain_[Max(kPlain, 1)] = {};
};

}  // namespace ringlet::kernels::cuda
