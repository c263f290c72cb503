#pragma once

#include <utility>

#include "kernels/cpu/simd.h"
#include "kernels/cpu/simd_scaled.h"

// The loops of a RoundedGemm; see simd_loops.h. An instruction set supplies a class of Tiles:
//
//   kInputs                    Optional: those of a group, if they are fewer than kMxGroup.
//   Group                      That many inputs of one row, rounded.
//   Round(x, group)            It reads kMxGroup values, of which any past the group are zero.
//   kCodeBytes                 Of those inputs, in one panel.
//   kMostRows, PanelsFor(rows) The sizes of tile that suit its registers.
//   Add<rows, panels>(tile)    A row's bits must not depend on the size.
//   Unpacked, Unpack(from, to) Optional: Tiles for a group's codes once they have been unpacked.
namespace ringlet::kernels::simd {

template <class Tiles>
constexpr int64_t InputsOfGroup() {
  if constexpr (requires { Tiles::kInputs; }) return Tiles::kInputs;
  return quant::kMxGroup;
}

// For FP4, a group is rounded to 8 bits under a scale of its own, and twice an E2M1 value is a
// whole number. So a group's sum is exact, whatever the order and the instructions.
struct ByteGroup {
  int32_t words[8];  // Of each eight inputs, the even ones and then the odd ones.
  int32_t start;     // What a sum starts from.
  float scale;
};
inline constexpr int8_t kTwiceE2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
inline constexpr float kLeastGroupSize = 0x1p-100F;  // Keeps its reciprocal finite.

// For FP8, inputs may be rounded to BF16, which holds every code exactly.
struct Bf16Group {
  uint32_t parts[quant::kMxGroup / 2];  // Pairs of inputs.
};

// Each FP8 magnitude as 2^-8 of its value, which is what ExpandScales expects, in BF16.
struct E4m3AsBf16 {
  uint8_t low[128] = {};
  uint8_t high[128] = {};

  constexpr E4m3AsBf16() {
    for (int code = 1; code < 127; ++code) {
      const auto bits = __builtin_bit_cast(uint32_t, 0x1p-8F * quant::kE4m3.of[code]);
      low[code] = static_cast<uint8_t>(bits >> 16);
      high[code] = static_cast<uint8_t>(bits >> 24);
    }
  }
};
inline constexpr E4m3AsBf16 kE4m3AsBf16;

inline constexpr int kMostPanels = 4;

// Some groups of some rows and panels, whose sums are to be added to a block.
template <class Group>
struct Tile {
  const Group* inputs;
  int64_t rows;  // In all, and so the distance from one group of a row to the next.
  const std::byte* codes;
  int64_t stride;
  int64_t groups;
  int64_t groups_per_scale;
  const GroupScales* scales;  // For each panel.
  float* block;
  int64_t panel_left;  // Bytes from `codes` to the panel's end.
  // If the codes are unpacked: the packed ones to prefetch meanwhile, and their panels' stride.
  const std::byte* coming = nullptr;
  int64_t coming_stride = 0;
};

template <class Tiles>
void RoundRows(const float* const* x, int64_t rows, int64_t size_k, std::byte* to) {
  auto* groups = reinterpret_cast<typename Tiles::Group*>(to);
  constexpr int64_t kInputs = InputsOfGroup<Tiles>();
  const int64_t whole = size_k / kInputs;
  const auto round_padded = [&](int64_t r, int64_t g, int64_t count) {
    float padded[quant::kMxGroup] = {};
    __builtin_memcpy(padded, x[r] + g * kInputs, count * sizeof(float));
    Tiles::Round(padded, groups[g * rows + r]);
  };
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t g = 0; g < whole; ++g) {
      if constexpr (kInputs < quant::kMxGroup) {
        round_padded(r, g, kInputs);
      } else {
        Tiles::Round(x[r] + g * kInputs, groups[g * rows + r]);
      }
    }
    if (size_k % kInputs != 0) round_padded(r, whole, size_k % kInputs);
  }
}

// Adds all the rows of `tile`, in nearly equal parts. It has one panel unless it is `wide`.
template <class Tiles, int... kLess>
void AddTiles(Tile<typename Tiles::Group> tile, bool wide, std::integer_sequence<int, kLess...>) {
  using Add = void (*)(const Tile<typename Tiles::Group>&);
  static constexpr Add kAdd[2][Tiles::kMostRows] = {
      {Tiles::template Add<kLess + 1, 1>...},
      {Tiles::template Add<kLess + 1, Tiles::PanelsFor(kLess + 1)>...}};
  for (int64_t left = tile.rows, parts = (left - 1) / Tiles::kMostRows + 1; parts > 0; --parts) {
    const int64_t height = left / parts;
    kAdd[wide][height - 1](tile);
    tile.inputs += height;
    tile.block += height * kBlockOutputs;
    left -= height;
  }
}

template <class Tiles>
constexpr int64_t WidestFor(int64_t rows) {
  if (rows <= Tiles::kMostRows) return Tiles::PanelsFor(static_cast<int>(rows));
  if constexpr (requires { Tiles::Unpack(nullptr, nullptr); }) {
    return WidestFor<typename Tiles::Unpacked>(rows);
  } else {
    static_assert(
        Tiles::PanelsFor((Tiles::kMostRows + 1) / 2) == Tiles::PanelsFor(Tiles::kMostRows),
        "the parts of a tile are equally wide");
    return Tiles::PanelsFor(Tiles::kMostRows);
  }
}

// As AddTiles, for more rows than a tile has, which share the work of unpacking.
template <class Tiles>
void AddUnpackedTiles(const Tile<typename Tiles::Group>& tile, int64_t width) {
  using Unpacked = typename Tiles::Unpacked;
  constexpr int64_t kGroups = kStretchInputs / InputsOfGroup<Tiles>();
  constexpr int64_t kStride = kGroups * Unpacked::kCodeBytes;
  constexpr int kWidest = Unpacked::PanelsFor(Unpacked::kMostRows);
  alignas(64) std::byte unpacked[kWidest * kStride];
  GroupScales scales[kWidest];
  for (int64_t first = 0, scale = 0, left = tile.groups_per_scale; first < tile.groups;
       first += kGroups) {
    const int64_t count = Least(kGroups, tile.groups - first);
    for (int64_t g = 0; g < count; ++g) {
      const int64_t offset = (first + g) * Tiles::kCodeBytes;
      for (int64_t p = 0; p < width; ++p) {
        Tiles::Unpack(tile.codes + p * tile.stride + offset,
                      unpacked + p * kStride + g * Unpacked::kCodeBytes);
        __builtin_memcpy(scales[p].of[g], tile.scales[p].of[scale], sizeof scales->of[0]);
      }
      if (--left > 0) continue;
      left = tile.groups_per_scale;
      ++scale;
    }
    const int64_t end = (first + count) * Tiles::kCodeBytes;
    const std::byte* coming =
        tile.codes + end + (end < tile.panel_left ? 0 : (width - 1) * tile.stride);
    AddTiles<Unpacked>({tile.inputs + first * tile.rows, tile.rows, unpacked, kStride, count, 1,
                        scales, tile.block, 0, coming, tile.stride},
                       width > 1, std::make_integer_sequence<int, Unpacked::kMostRows>());
  }
}

template <class V, class Tiles>
void MultiplyRounded(const std::byte* x, int64_t rows, const PackedPanels& panels, float* block) {
  using Group = typename Tiles::Group;
  constexpr auto kHeights = std::make_integer_sequence<int, Tiles::kMostRows>();
  const auto* inputs = reinterpret_cast<const Group*>(x);
  const int64_t per_scale =
      panels.kernel == WeightKernel::kFp8 ? panels.format.block_cols / quant::kMxGroup : 1;
  const int64_t groups = panels.size_k / InputsOfGroup<Tiles>();
  const int64_t widest = WidestFor<Tiles>(rows);
  GroupScales scales[kMostPanels];
  __builtin_memset(block, 0, rows * kBlockOutputs * sizeof(float));

  for (int64_t p = 0, width = 0; p < panels.count; p += width) {
    width = p + widest <= panels.count ? widest : 1;
    for (int64_t g = 0; g < groups; g += kStretchGroups * per_scale) {
      const int64_t count = Least(kStretchGroups * per_scale, groups - g);
      for (int64_t i = 0; i < width; ++i)
        ExpandScales<V>(panels, p + i, g / per_scale, (count - 1) / per_scale + 1, scales[i]);
      const int64_t offset = g * Tiles::kCodeBytes;
      const Tile<Group> tile = {inputs + g * rows,
                                rows,
                                panels.codes + p * panels.stride + offset,
                                panels.stride,
                                count,
                                per_scale,
                                scales,
                                block + p * kPanelRows,
                                panels.stride - offset};
      if constexpr (requires { Tiles::Unpack(nullptr, nullptr); }) {
        if (rows > Tiles::kMostRows) {
          AddUnpackedTiles<Tiles>(tile, width);
          continue;
        }
      }
      AddTiles<Tiles>(tile, width > 1, kHeights);
    }
  }

  // Only FP8 can end within a group, and it is stored in pairs of inputs.
  const int64_t ragged = (panels.size_k % InputsOfGroup<Tiles>() + 1) / 2 * 2;
  for (int64_t p = 0; ragged > 0 && p < panels.count; ++p) {
    alignas(64) std::byte padded[quant::kMxGroup * kPanelRows] = {};
    __builtin_memcpy(padded, panels.codes + p * panels.stride + groups * Tiles::kCodeBytes,
                     ragged * kPanelRows);
    ExpandScales<V>(panels, p, groups / per_scale, 1, scales[0]);
    AddTiles<Tiles>(
        {inputs + groups * rows, rows, padded, 0, 1, 1, scales, block + p * kPanelRows, 0}, false,
        kHeights);
  }
}

template <class V, class Tiles>
constexpr RoundedGemm MakeRoundedGemm() noexcept {
  return {InputsOfGroup<Tiles>(), sizeof(typename Tiles::Group), RoundRows<Tiles>,
          MultiplyRounded<V, Tiles>};
}

template <class V, template <int64_t> class Tiles>
constexpr Fp4Gemms MakeFp4Gemms() noexcept {
  return {MakeRoundedGemm<V, Tiles<quant::kMxGroup>>(),
          MakeRoundedGemm<V, Tiles<quant::kNvGroup>>()};
}

}  // namespace ringlet::kernels::simd
