#pragma once

#include "kernels/cuda/panel_readers.cuh"
#include "kernels/cuda/tuned_gemm.cuh"

// The main loop of the prefill GEMMs. A block takes 128 rows through 16 panels. Each warp has two
// of those to itself, so it unpacks a weight once, in registers. Weights and rows flow through a
// ring of stages in shared memory.
namespace ringlet::kernels::cuda {

inline constexpr int kPrefillWarps = 8;
inline constexpr int kPrefillRows = 128;
inline constexpr int kPrefillOctets = kPrefillRows / 8;
inline constexpr int kRoundOutputs = kPrefillWarps * kPanelRows;  // One panel of each warp.
inline constexpr int kRoundPitch = kRoundOutputs + 4;  // Spreads the stores over the banks.
// Of a dense GEMM. A band's rows stay in L2 while all the weights pass.
inline constexpr int kBandPieces = 16;
// The software twin needs more.
inline constexpr int kPrefillRegisters = kHasScaledMma ? kRoomyRegisters : 255;

// Each 64 bytes of a row are a group of BF16, or two of E4M3 as [lane % 4][group][8]. Those two
// also have a word of `scales`, of which they use the low bytes.
struct PackedRows {
  const std::byte* data;
  const uint32_t* scales;
  int pitch;  // Bytes.
};

// A stage is 64 bytes of each row, the rows' scales, and as many groups of each panel.
template <class Reader>
class StageRing {
 public:
  using Math = typename Reader::Math;
  static constexpr int kGroups = Math::kScaled ? 2 : 1;
  static constexpr int kPanelBytes = kGroups * Reader::kGroupBytes;
  static constexpr int kScalesAt = kPrefillRows * 64;
  static constexpr int kPanelsAt = kScalesAt + (Math::kScaled ? kPrefillRows * 4 : 0);
  static constexpr int kStageBytes = kPanelsAt + 2 * kPrefillWarps * kPanelBytes;
  static constexpr int kStages = 4;
  static constexpr int kSharedBytes = Max(kStages * kStageBytes, kPrefillRows* kRoundPitch * 4);
  static_assert(kReductionBytes + kSharedBytes <= kMaxSharedBytes);

  // offset_of(row) is in bytes from x.data. Rows past the last repeat it, and their sums are
  // dropped.
  template <class OffsetOf>
  __device__ StageRing(const PackedRows& x, int rows, int groups, const OffsetOf& offset_of)
      : x_(x), groups_(groups) {
    const auto start_of = [&](int row) {
      return static_cast<uint32_t>(offset_of(Min(row, rows - 1)) / 16);
    };
#pragma unroll
    for (int i = 0; i < 2; ++i) starts_[i] = start_of(Thread() / 4 + 64 * i) + Thread() % 4;
    if (Math::kScaled) scales_start_ = start_of(Thread() % kPrefillRows) / 4;
  }

  // Past the last stage it copies nothing.
  __device__ void Fetch(int stage, const Reader (&readers)[2]) const {
    std::byte* to = At(stage);
    const int left = groups_ - stage * kGroups;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      CopyAsyncIf<16>(left > 0, to + 16 * Thread() + i * kScalesAt / 2,
                      reinterpret_cast<const uint4*>(x_.data) + (starts_[i] + 4 * stage));
#pragma unroll
      for (int at = 0; at < kPanelBytes; at += 16 * kLanes) {
        CopyAsyncIf<16>(at + 16 * Lane() < Min(left, kGroups) * readers[i].group_bytes(),
                        to + PanelAt(i) + at + 16 * Lane(),
                        readers[i].Group(stage * kGroups) + at + 16 * Lane());
      }
    }
    if constexpr (Math::kScaled) {
      CopyAsyncIf<4>(left > 0 && Thread() < kPrefillRows, to + kScalesAt + 4 * Thread(),
                     x_.scales + (scales_start_ + stage));
    }
    CommitCopies();
  }

  __device__ static GroupBytes<false> Weights(int stage, int panel, int group) {
    return {At(stage) + PanelAt(panel) + group * Reader::kGroupBytes};
  }
  __device__ static uint4 Values(int stage, int octet) {
    return reinterpret_cast<const uint4*>(At(stage))[octet * kLanes + Lane()];
  }
  __device__ static uint32_t Scales(int stage, int octet) {
    if (!Math::kScaled) return 0;
    return reinterpret_cast<const uint32_t*>(At(stage) + kScalesAt)[octet * 8 + Lane() / 4];
  }

 private:
  __device__ static std::byte* At(int stage) {
    return Shared<std::byte>() + static_cast<unsigned>(stage) % kStages * kStageBytes;
  }
  __device__ static int PanelAt(int panel) {
    return kPanelsAt + (2 * Warp() + panel) * kPanelBytes;
  }

  const PackedRows& x_;
  int groups_;
  uint32_t starts_[2];  // In 16 bytes.
  uint32_t scales_start_ = 0;
};

using PanelSums = float[kPrefillOctets][4];

__device__ inline void ScaleSums(PanelSums& sums, float factor) {
#pragma unroll
  for (int i = 0; i < kPrefillOctets * 4; ++i) sums[i / 4][i % 4] *= factor;
}

// A `kWhole` tile has all its octets and whole stages, so nothing between its MMAs branches.
template <bool kWhole, class Reader>
__device__ void SweepTile(Reader (&readers)[2], const StageRing<Reader>& ring, int groups, int rows,
                          PanelSums (&sums)[2]) {
  using Ring = StageRing<Reader>;
  constexpr int kGroups = Ring::kGroups;
  uint32_t sides[2][kGroups];  // Loaded a stage ahead.
  const auto load_sides = [&](int first) {
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i)
      sides[i % 2][i / 2] = readers[i % 2].SideOf(Min(first + i / 2, groups - 1));
  };
  load_sides(0);
#pragma unroll 1
  for (int stage = 0, first = 0; first < groups; ++stage, first += kGroups) {
    AwaitCopies<Ring::kStages - 2>();
    __syncthreads();  // This stage has come for all, and all have finished with the one before.
    ring.Fetch(stage + Ring::kStages - 1, readers);
    decltype(Reader::Unpack({})) weights[2][kGroups];
    float factors[2];
#pragma unroll
    for (int panel = 0; panel < 2; ++panel) {
      typename Reader::Raw raws[kGroups];
#pragma unroll
      for (int i = 0; i < kGroups; ++i)
        raws[i] = readers[panel].Take(Ring::Weights(stage, panel, i), sides[panel][i]);
      factors[panel] = readers[panel].Settle(raws, first);
#pragma unroll
      for (int i = 0; i < kGroups; ++i) weights[panel][i] = Reader::Unpack(raws[i]);
    }
    load_sides(first + kGroups);
    if (Reader::kRescales && first % 4 == 0) {
      ScaleSums(sums[0], factors[0]);
      ScaleSums(sums[1], factors[1]);
    }
    const bool has_both_parts = kWhole || first + kGroups <= groups;
#pragma unroll
    for (int octet = 0; octet < kPrefillOctets; ++octet) {
      if (!kWhole && octet % 2 == 0 && octet * 8 >= rows) break;
      const uint4 values = Ring::Values(stage, octet);
      const uint32_t scales = Ring::Scales(stage, octet);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int part = i / 2;
        if (part == 1 && !has_both_parts) break;
        Reader::Math::Multiply(sums[i % 2][octet], weights[i % 2][part % kGroups], values, part,
                               scales, part);
      }
    }
  }
}

// Adds the whole tile's products to `sums`.
template <class Reader>
__device__ void MultiplyPanels(Reader (&readers)[2], const StageRing<Reader>& ring, int groups,
                               int rows, PanelSums (&sums)[2]) {
  using Ring = StageRing<Reader>;
#pragma unroll 1
  for (int stage = 0; stage < Ring::kStages - 1; ++stage) ring.Fetch(stage, readers);
  if (rows > kPrefillRows - 16 && groups % Ring::kGroups == 0) {
    SweepTile<true>(readers, ring, groups, rows, sums);
  } else {
    SweepTile<false>(readers, ring, groups, rows, sums);
  }
  ScaleSums(sums[0], readers[0].residue());
  ScaleSums(sums[1], readers[1].residue());
}

// Among the kRoundOutputs from `first_output` on. A warp that is past the end takes the last panel
// again, and its sums are dropped.
__device__ inline int WarpsPanel(const Weight& weight, int first_output) {
  return Min(first_output / static_cast<int>(kPanelRows) + Warp(),
             WeightLayout::Blocks(weight.rows, kPanelRows) - 1);
}

// Puts one panel of each warp in shared memory, as [row][kRoundPitch], so that a warp can write a
// whole row of them.
__device__ inline void ShareSums(const PanelSums& sums) {
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kPrefillOctets * 4; ++i) {
    Shared<float>()[(i / 4 * 8 + Lane() % 4 * 2 + i % 2) * kRoundPitch + Warp() * kPanelRows +
                    i % 4 / 2 * 8 + Lane() / 4] = sums[i / 4][i % 4];
  }
  __syncthreads();
}

// Block (x, y, z) is a piece of a band, a tile of outputs and a band. So blocks that run together
// share their rows or their weights.
inline Grid GridOfTiles(const GemmProblem& p, int64_t pieces, int64_t tiles, int shared_bytes) {
  const int64_t band = p.of_experts() ? 1 : DivideUp(pieces, DivideUp(pieces, kBandPieces));
  return {band, tiles, DivideUp(pieces, band), kPrefillWarps * kLanes, shared_bytes};
}
__device__ inline int PieceOfBlock() {
  return static_cast<int>(blockIdx.z * gridDim.x + blockIdx.x);
}

}  // namespace ringlet::kernels::cuda
