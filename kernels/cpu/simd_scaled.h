#pragma once

#include "kernels/cpu/simd_lanes.h"
#include "kernels/cpu/simd_multiply.h"
#include "quant/csf_plane.h"

// Simd::multiply_fp8 and multiply_fp4 over a vector type V; see simd_loops.h.
//
// An output is the sum, over the groups of inputs that share a scale, of the scale times the
// group's own sum. Codes are unpacked into the first-level cache: a stretch at a time for many rows
// to share, or just ahead of their use for one or two. The arithmetic is the same, and so are the
// bits.
namespace ringlet::kernels::simd {

inline constexpr int64_t kStretchGroups = 32;
inline constexpr int64_t kStretchInputs = 256;
inline constexpr int64_t kLineBytes = 64;

struct alignas(64) GroupScales {
  float of[kStretchGroups][kPanelRows];
};

// Each kind of code unpacks kInputs inputs of a panel at a time, into a plain panel of kType.
template <class V>
struct Fp8Codes {
  static constexpr int64_t kInputs = 2;
  static constexpr int64_t kBytesPerInput = kPanelRows;
  static constexpr DType kType = V::kUnpackedFp8;
  static void Unpack(const std::byte* from, std::byte* to) { V::UnpackE4m3Pairs(from, to); }
};

template <class V>
struct Fp4Codes {
  static constexpr int64_t kInputs = 8;
  static constexpr int64_t kBytesPerInput = kPanelRows / 2;
  static constexpr DType kType = DType::kF32;
  static void Unpack(const std::byte* from, std::byte* to) {
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kInputs; ++i) {
      V::LoadE2m1Column(from + i % 2 * 32, i / 2)
          .Store(reinterpret_cast<float*>(to) + i * V::kLanes);
    }
  }
};

// Some consecutive inputs of a panel, unpacked.
struct Stretch {
  const std::byte* values;
  int64_t first_input;
  int64_t size_k;
  int64_t group;
  const GroupScales* scales;
};

template <class V>
void ExpandCsfScales(const PackedPanels& panels, int64_t p, int64_t first, int64_t count,
                     GroupScales& to) {
  first += panels.first_group;
  const auto* panel = reinterpret_cast<const CsfPanel*>(panels.scales + p * panels.scale_stride);
  const auto* masks = reinterpret_cast<const uint16_t*>(panel + 1) + first;
  for (int half = 0; half < 2; ++half) {
    Words bases;
    V::LoadE8m0(panel->bases + 8 * half).Store(reinterpret_cast<float*>(&bases));
    const Words shifts = Words{23, 22, 21, 20, 19, 18, 17, 16} - 8 * half;
    for (int64_t g = 0; g < count; ++g) {
      const Words scales = bases + (((Words{} + masks[g]) << shifts) & (1 << 23));
      __builtin_memcpy(&to.of[g][8 * half], &scales, sizeof scales);
    }
  }
  const auto groups = static_cast<uint32_t>(panels.groups);
  for (uint32_t i = panel->first_exception; i < panel->end_exception; ++i) {
    const uint32_t exception = reinterpret_cast<const uint32_t*>(panels.rest)[i];
    const uint32_t position = exception % quant::kCsfMaxScales;
    const int64_t g = position % groups - first;
    const uint32_t bits = exception >> 24 << 23;
    if (g >= 0 && g < count) __builtin_memcpy(&to.of[g][position / groups % kPanelRows], &bits, 4);
  }
}

template <class V>
void ExpandNvfp4Scales(const PackedPanels& panels, const std::byte* codes, int64_t count,
                       GroupScales& to) {
  const V global = V::Splat(0x1p8F * *reinterpret_cast<const float*>(panels.rest));
#pragma GCC unroll 2
  for (int64_t g = 0; g < count; ++g) {
    V low;
    V high;
    V::LoadE4m3(codes + g * kPanelRows, low, high);
    (low * global).Store(to.of[g]);
    (high * global).Store(to.of[g] + V::kLanes);
  }
}

// The scales of `count` groups of panel p, which is FP4 of any kind or block FP8.
template <class V>
void ExpandScales(const PackedPanels& panels, int64_t p, int64_t first, int64_t count,
                  GroupScales& to) {
  const std::byte* scales = panels.scales + p * panels.scale_stride;
  // The first stretch prefetches for all of a later panel.
  for (int64_t at = 0; first == 0 && at < panels.scale_stride; at += kLineBytes) {
    Prefetch(scales + (panels.scale_stride < 1024 ? 1024 : panels.scale_stride) + at);
  }
  if (panels.kernel == WeightKernel::kMxfp4Csf)
    return ExpandCsfScales<V>(panels, p, first, count, to);
  if (panels.kernel == WeightKernel::kNvfp4)
    return ExpandNvfp4Scales<V>(panels, scales + first * kPanelRows, count, to);
  const auto expand = [&](const auto& scales_from) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count * kPanelRows; i += V::kLanes) {
      scales_from(first * kPanelRows + i).Store(reinterpret_cast<float*>(&to) + i);
    }
  };
  const auto* floats = reinterpret_cast<const float*>(scales);
  if (panels.kernel == WeightKernel::kMxfp4) {
    expand([&](uint64_t i) { return V::LoadE8m0(scales + i); });
  } else if (panels.format.block_rows < kPanelRows) {
    expand([&](uint64_t i) { return V::Splat(0x1p8F) * V::Load(floats + i); });
  } else {
    expand([&](uint64_t i) { return V::Splat(0x1p8F * floats[i / kPanelRows]); });
  }
}

// One group's sums for a tile of rows and panels, in registers.
template <class V, DType kType, int kRows, int kPanels>
struct GroupSums {
  V of[kRows][kPanels][2] = {};

  [[gnu::always_inline]] void Add(const float* const (&rows)[kRows], int64_t k, int p,
                                  const std::byte* column) {
    V low;
    V high;
    LoadPanelColumn<V, kType>(column, low, high);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const V input = V::Splat(rows[r][k]);
      of[r][p][0] = Fma(input, low, of[r][p][0]);
      of[r][p][1] = Fma(input, high, of[r][p][1]);
    }
  }

  // `scales` has an entry for each panel.
  [[gnu::always_inline]] void ScaleInto(float* block, const GroupScales* scales, int64_t g) const {
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kPanels * 2; ++i) {
      const int r = i / 2 / kPanels;
      const int p = i / 2 % kPanels;
      const int lane = i % 2 * V::kLanes;
      float* total = block + r * kBlockOutputs + p * kPanelRows + lane;
      Fma(V::Load(&scales[p].of[g][lane]), of[r][p][i % 2], V::Load(total)).Store(total);
    }
  }
};

template <class V, DType kType, int kRows>
void AddToTile(const float* const* x, const Stretch& stretch, float* block) {
  const float* rows[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) rows[r] = x[r] + stretch.first_input;
  for (int64_t g = 0, k = 0; k < stretch.size_k; ++g) {
    GroupSums<V, kType, kRows, 1> sums;
    const int64_t end = Least(stretch.size_k, k + stretch.group);
#pragma GCC unroll 2
    for (; k < end; ++k) sums.Add(rows, k, 0, stretch.values + k * kPanelRows * BytesOf(kType));
    sums.ScaleInto(block, stretch.scales, g);
  }
}

// Adds a stretch to any number of the block's rows.
template <class V, DType kType>
void AddStretch(const float* const* x, int64_t rows, const Stretch& stretch, float* block) {
  constexpr decltype(&AddToTile<V, kType, 1>) kTiles[] = {
      AddToTile<V, kType, 1>, AddToTile<V, kType, 2>, AddToTile<V, kType, 3>,
      AddToTile<V, kType, 4>, AddToTile<V, kType, 5>, AddToTile<V, kType, 6>};
  ForTiles(rows, [&](int64_t first, int64_t height) {
    kTiles[height - 1](x + first, stretch, block + first * kBlockOutputs);
  });
}

// For the panels from `first_panel` on.
template <class V, class Codes>
void MultiplyByStretches(const float* const* x, int64_t rows, const PackedPanels& panels,
                         int64_t first_panel, int64_t group, float* block) {
  constexpr int64_t kColumnBytes = kPanelRows * BytesOf(Codes::kType);
  const int64_t length = Least(kStretchInputs, kStretchGroups * group);
  alignas(64) std::byte values[kStretchInputs * kColumnBytes];
  GroupScales scales;
  for (int64_t k = 0; k < panels.size_k; k += length) {
    const int64_t size_k = Least(length, panels.size_k - k);
    for (int64_t p = first_panel; p < panels.count; ++p) {
      ExpandScales<V>(panels, p, k / group, (size_k + group - 1) / group, scales);
      const std::byte* codes = panels.codes + p * panels.stride + k * Codes::kBytesPerInput;
      for (int64_t i = 0; i < size_k; i += Codes::kInputs) {
        __builtin_prefetch(codes + panels.stride + i * Codes::kBytesPerInput);
        Codes::Unpack(codes + i * Codes::kBytesPerInput, values + i * kColumnBytes);
      }
      AddStretch<V, Codes::kType>(x, rows, {values, k, size_k, group, &scales},
                                  block + p * kPanelRows);
    }
  }
}

// A ring holds this many unpacked inputs twice over: those in use, and those for the next round.
inline constexpr int64_t kRoundInputs = 8;

// Few rows of FP8 against kPanels panels from `first`, at the steady pace that keeps memory busy.
// Group and K are whole rounds.
template <class V, int kRows, int kPanels>
void StreamFp8(const float* const* x, const PackedPanels& panels, int64_t first, float* block) {
  using Codes = Fp8Codes<V>;
  constexpr int64_t kColumnBytes = kPanelRows * BytesOf(Codes::kType);
  const std::byte* const codes = panels.codes + first * panels.stride;
  const int64_t stride = panels.stride;
  const int64_t size_k = panels.size_k;
  const int64_t group = panels.format.block_cols;
  const float* rows[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) rows[r] = x[r];

  constexpr int64_t kPanelBytes = kRoundInputs * kColumnBytes;
  alignas(64) std::byte ring[2][kPanels * kPanelBytes];
  const auto unpack = [&](int64_t k, std::byte* to) __attribute__((always_inline)) {
    const std::byte* from = codes + k * kPanelRows;
    const int64_t ahead = Ahead(kPanels, stride, stride - k * kPanelRows);
#pragma GCC unroll 4
    for (int p = 0; p < kPanels; ++p, from += stride) {
      asm("" : "+r"(from));  // GCC would work out every address beforehand, and spill them.
#pragma GCC unroll 4
      for (int i = 0; i < kRoundInputs; i += Codes::kInputs) {
        if (i % 4 == 0) Prefetch(from + ahead + i * kPanelRows);
        Codes::Unpack(from + i * kPanelRows, to + p * kPanelBytes + i * kColumnBytes);
      }
    }
  };
  std::byte* current = ring[0];
  std::byte* next = ring[1];
  unpack(0, current);
  GroupScales scales[kPanels];
  for (int64_t g = 0, k = 0; k < size_k; ++g) {
    for (int p = 0; g % kStretchGroups == 0 && p < kPanels; ++p) {
      ExpandScales<V>(panels, first + p, g, Least(kStretchGroups, (size_k - k + group - 1) / group),
                      scales[p]);
    }
    GroupSums<V, Codes::kType, kRows, kPanels> sums;
    for (const int64_t end = Least(size_k, k + group); k < end; k += kRoundInputs) {
      unpack(Least(k + kRoundInputs, size_k - kRoundInputs), next);
#pragma GCC unroll 32
      for (int i = 0; i < kRoundInputs * kPanels; ++i) {
        sums.Add(rows, k + i / kPanels, i % kPanels,
                 current + i % kPanels * kPanelBytes + i / kPanels * kColumnBytes);
      }
      std::byte* const used = current;
      current = next;
      next = used;
    }
    sums.ScaleInto(block + first * kPanelRows, scales, g % kStretchGroups);
  }
}

template <class V>
void MultiplyFp4(const float* const* x, int64_t rows, const PackedPanels& panels, float* block) {
  __builtin_memset(block, 0, rows * kBlockOutputs * sizeof(float));
  const int64_t group = panels.kernel == WeightKernel::kNvfp4 ? quant::kNvGroup : quant::kMxGroup;
  MultiplyByStretches<V, Fp4Codes<V>>(x, rows, panels, 0, group, block);
}

template <class V>
void MultiplyFp8(const float* const* x, int64_t rows, const PackedPanels& panels, float* block) {
  __builtin_memset(block, 0, rows * kBlockOutputs * sizeof(float));
  const int64_t group = panels.format.block_cols;
  int64_t p = 0;
  if (group % kRoundInputs == 0 && panels.size_k % kRoundInputs == 0) {
    for (; rows == 1 && p + 4 <= panels.count; p += 4) StreamFp8<V, 1, 4>(x, panels, p, block);
    for (; rows == 2 && p + 2 <= panels.count; p += 2) StreamFp8<V, 2, 2>(x, panels, p, block);
  }
  if (p < panels.count) MultiplyByStretches<V, Fp8Codes<V>>(x, rows, panels, p, group, block);
}

}  // namespace ringlet::kernels::simd
