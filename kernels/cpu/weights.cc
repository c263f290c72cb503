// Puts weights into the layouts of panels.h, and looks rows up in them.
#include "kernels/cpu/weights.h"

#include <array>
#include <cmath>
#include <cstring>
#include <functional>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/general_gemm.h"
#include "kernels/cpu/weight_layout.h"
#include "kernels/ops/general_weight.h"
#include "quant/small_floats.h"

namespace ringlet::kernels {
namespace {

// Where a panel's parts are, to be written.
struct PanelPlace {
  std::byte* codes;
  std::byte* scales;
  std::byte* rest;
};

PanelPlace PlaceOf(const Weight& weight, const PanelLayout& size, int64_t row) {
  std::byte* scales = weight.data + size.panels * size.codes_per_panel;
  return {weight.data + row / kPanelRows * size.codes_per_panel,
          scales + row / kPanelRows * size.scales_per_panel,
          scales + size.panels * size.scales_per_panel};
}

// A square of 16-byte vectors, by rounds that each interleave two of them.
template <class Vector, size_t kSide, size_t... kLane>
[[gnu::always_inline]] inline void Transpose(Vector (&square)[kSide],
                                             std::index_sequence<kLane...>) {
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
    Vector before[kSide];
#pragma GCC unroll 16
    for (size_t i = 0; i < kSide; ++i) before[i] = square[i];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      const Vector a = before[i];
      const Vector b = before[i + kSide / 2];
      square[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
      square[2 * i + 1] =
          __builtin_shufflevector(a, b, ((kSide + kLane) / 2 + kLane % 2 * kSide)...);
    }
  }
}

// Deals up to 16 rows of a plane into a panel, an Element at a time. Row r goes to slot_of(r).
template <class Element, class SlotOf>
void Interleave(const quant::Plane& plane, int64_t first, const SlotOf& slot_of, std::byte* panel) {
  using Vector [[gnu::vector_size(16)]] = Element;
  constexpr int64_t kBytes = sizeof(Element);
  constexpr size_t kSide = 16 / kBytes;
  const int64_t rows = std::min(kPanelRows, plane.rows - first);
  std::array<const std::byte*, kPanelRows> slots{};
  for (int64_t r = 0; r < rows; ++r) slots[slot_of(r)] = plane.Row(first + r);

  int64_t done = 0;
  for (; rows == kPanelRows && done + 16 <= plane.row_bytes; done += 16) {
    for (size_t slot = 0; slot < kPanelRows; slot += kSide) {
      Vector square[kSide];
#pragma GCC unroll 16
      for (size_t i = 0; i < kSide; ++i) std::memcpy(&square[i], slots[slot + i] + done, 16);
      Transpose(square, std::make_index_sequence<kSide>());
#pragma GCC unroll 16
      for (size_t i = 0; i < kSide; ++i) {
        std::memcpy(panel + (done + i * kBytes) * kPanelRows + slot * kBytes, &square[i], 16);
      }
    }
  }
  for (int64_t slot = 0; slot < kPanelRows; ++slot) {
    for (int64_t at = done; slots[slot] != nullptr && at < plane.row_bytes; at += kBytes) {
      std::memcpy(panel + at * kPanelRows + slot * kBytes, slots[slot] + at,
                  std::min(kBytes, plane.row_bytes - at));
    }
  }
}

void WritePlain(const quant::PackedMatrix& piece, int64_t row, const PanelPlace& to) {
  const DType dtype = piece.format.dtype;
  const auto slot_of = [dtype](int64_t r) { return PanelIndex(dtype, 1, r, 0); };
  if (dtype == DType::kF32) return Interleave<uint32_t>(piece.codes, row, slot_of, to.codes);
  Interleave<uint16_t>(piece.codes, row, slot_of, to.codes);
}

// Doubles a block's codes and halves their scale until they fill E4M3's range. No value changes,
// and the integer kernels then round only what is negligible beside the largest. `lanes` is the
// number of scales.
void FillRange(uint8_t* codes, int64_t pairs, float* scales, int64_t lanes) {
  using Pair = std::array<uint8_t, 2 * kPanelRows>;
  constexpr uint8_t kLargestToDouble = 0x76;  // 224.
  const auto size_of = [](uint8_t code) { return static_cast<uint8_t>(code & 0x7F); };
  const auto to_double = [](uint8_t size) { return size < 8 ? size : uint8_t{8}; };
  Pair largest{};
  for (const uint8_t* pair = codes; pair < codes + pairs * sizeof(Pair); pair += sizeof(Pair)) {
    for (size_t i = 0; i < sizeof(Pair); ++i) largest[i] = std::max(largest[i], size_of(pair[i]));
  }
  Pair doublings{};
  const int64_t each = std::ssize(largest) / lanes;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    uint8_t count = 0;
    for (uint8_t size = std::ranges::max(std::span(largest).subspan(lane * each, each));
         size > 0 && size <= kLargestToDouble && std::fabs(scales[lane]) > 0x1p-100F;
         size += to_double(size), ++count) {
      scales[lane] /= 2;
    }
    std::fill_n(&doublings[lane * each], each, count);
  }
  for (uint8_t done = 0, most = std::ranges::max(doublings); done < most; ++done) {
    Pair mask;
    for (size_t i = 0; i < sizeof(Pair); ++i) mask[i] = done < doublings[i] ? 0x7F : 0;
    for (uint8_t* pair = codes; pair < codes + pairs * sizeof(Pair); pair += sizeof(Pair)) {
      for (size_t i = 0; i < sizeof(Pair); ++i) pair[i] += to_double(pair[i] & mask[i]);
    }
  }
}

void WriteFp8(const quant::PackedMatrix& piece, int64_t row, const PanelPlace& to) {
  Interleave<uint16_t>(piece.codes, row, std::identity(), to.codes);
  const int64_t block_rows = piece.format.block_rows;
  const int64_t lanes = block_rows < kPanelRows ? kPanelRows : 1;
  for (int64_t r = 0; r < std::min(lanes, piece.rows - row); ++r) {
    const std::byte* scales = piece.scales.Row((row + r) / block_rows);
    for (int64_t at = 0; at < piece.scales.row_bytes; at += 4) {
      std::memcpy(to.scales + at * lanes + 4 * r, scales + at, 4);
    }
  }
  const int64_t width = piece.format.block_cols;
  for (int64_t first = 0; width % quant::kMxGroup == 0 && first < piece.cols; first += width) {
    FillRange(reinterpret_cast<uint8_t*>(to.codes) + first * kPanelRows,
              DivideUp(std::min(width, piece.cols - first), 2),
              reinterpret_cast<float*>(to.scales) + first / width * lanes, lanes);
  }
}

void WriteCsfScales(const quant::CsfPlane& plane, int64_t row, const PanelPlace& to) {
  const auto before = [&](int64_t r) {
    return static_cast<uint32_t>(
        std::ranges::lower_bound(plane.exceptions, r * plane.cols, {}, quant::PositionOf) -
        plane.exceptions.begin());
  };
  auto* panel = new (to.scales) CsfPanel{{}, before(row), before(row + kPanelRows)};
  auto* masks = reinterpret_cast<uint16_t*>(panel + 1);
  for (int64_t r = 0; r < kPanelRows; ++r) {
    panel->bases[r] = plane.slabs[plane.BaseAt(row + r)];
    const uint8_t* bitmap = &plane.slabs[plane.BitmapAt(row + r)];
    for (uint64_t c = 0; std::cmp_less(c, plane.cols); ++c)
      masks[c] |= (bitmap[c / 8] >> c % 8 & 1) << r;
  }
  std::copy(plane.exceptions.begin() + panel->first_exception,
            plane.exceptions.begin() + panel->end_exception,
            reinterpret_cast<uint32_t*>(to.rest) + panel->first_exception);
}

void WriteTiles(const quant::PackedMatrix& piece, int64_t row, int64_t first_col,
                const PanelPlace& to) {
  const int64_t run = piece.format.half_bits;
  auto* words = reinterpret_cast<uint16_t*>(to.codes + first_col * run);
  for (int64_t t = 0; t < piece.codes.rows; ++t, words += 8 * run) {
    const std::byte* tile = piece.codes.Row(t) + row / quant::kTileSide * quant::TileBytes(run);
    for (int64_t lane = 0; lane < 8; ++lane) {
      for (int64_t j = 0; j < run; ++j) words[8 * j + lane] = quant::RingWord(tile, lane * run + j);
    }
  }
  if (first_col == 0) std::memcpy(to.scales, piece.scales.data + 2 * row, 2 * kPanelRows);
  if (row == 0) std::memcpy(to.rest + 2 * first_col, piece.extras.data, piece.extras.row_bytes);
}

void Embed(CpuBackend& cpu, const Weight& table, Extent<Vocabulary> tokens,
           DeviceSpan<const TokenRow> rows, Matrix<float> y) {
  RINGLET_CHECK(CanEmbed(table.kernel));
  const quant::WeightFormat& format = table.format;
  cpu.ForRows(y.rows, [&](int64_t r) {
    std::fill_n(y.Row(r), y.cols, 0.0F);
    if (!tokens.contains(rows[r].token)) return;
    const int64_t row = rows[r].token - tokens.begin;
    if (table.kernel == WeightKernel::kGeneral)
      return DecodeGeneral(table, {row, 1, 0, y.cols}, y.Row(r), 1);
    const PackedPanels panel = PackedPanelsOf(table, row, 1);
    const int64_t lane = row % kPanelRows;
    for (int64_t k = 0; k < y.cols; ++k) {
      if (table.kernel == WeightKernel::kPlain) {
        y.Row(r)[k] = LoadElement(format.dtype, panel.codes, PanelIndex(format.dtype, 0, lane, k));
        continue;
      }
      const int64_t block = k / format.block_cols;
      y.Row(r)[k] =
          quant::kE4m3
              .of[static_cast<uint8_t>(panel.codes[(k / 2 * kPanelRows + lane) * 2 + k % 2])] *
          LoadElement(DType::kF32, panel.scales,
                      format.block_rows < kPanelRows ? block * kPanelRows + lane : block);
    }
  });
}

}  // namespace

PackedPanels PackedPanelsOf(const Weight& weight, int64_t first, int64_t outputs) {
  const PanelLayout size = PanelLayoutOf(weight);
  const PanelPlace place = PlaceOf(weight, size, first);
  return {weight.kernel,
          weight.format,
          place.codes,
          size.codes_per_panel,
          place.scales,
          size.scales_per_panel,
          place.rest,
          DivideUp(outputs, kPanelRows),
          weight.cols,
          0,
          weight.cols / quant::kMxGroup};
}

PackedPanels WithInputs(PackedPanels panels, int64_t first, int64_t size_k) {
  panels.size_k = size_k;
  if (first == 0) return panels;
  // What the earlier inputs would take up by themselves.
  const PanelLayout skipped =
      PanelLayoutOf({panels.format, kPanelRows, first, nullptr, panels.kernel});
  panels.codes += skipped.codes_per_panel;
  switch (panels.kernel) {
    case WeightKernel::kFp8:
    case WeightKernel::kMxfp4:
    case WeightKernel::kNvfp4:
      panels.scales += skipped.scales_per_panel;
      break;
    case WeightKernel::kMxfp4Csf:
      panels.first_group = first / quant::kMxGroup;
      break;
    case WeightKernel::kExl3:
      panels.rest += 2 * first;
      break;
    case WeightKernel::kPlain:
    case WeightKernel::kGeneral:
      break;
  }
  return panels;
}

void CpuBackend::WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                            const quant::PackedMatrix& piece) {
  if (piece.rows == 0 || piece.cols == 0) return;
  const auto for_panels = [&](int64_t rows, const auto& write) {
    const PanelLayout size = PanelLayoutOf(weight);
    for (int64_t row = 0; row < rows; row += kPanelRows)
      write(row, PlaceOf(weight, size, first_row + row));
  };
  switch (weight.kernel) {
    case WeightKernel::kPlain:
      return for_panels(piece.rows, std::bind_front(WritePlain, piece));
    case WeightKernel::kFp8:
      return for_panels(piece.rows, std::bind_front(WriteFp8, piece));
    case WeightKernel::kMxfp4:
    case WeightKernel::kNvfp4:
      return for_panels(piece.rows, [&](int64_t row, const PanelPlace& to) {
        if (first_row + row == 0) std::copy_n(piece.extras.data, piece.extras.row_bytes, to.rest);
        Interleave<uint32_t>(piece.codes, row, std::identity(), to.codes);
        Interleave<uint8_t>(piece.scales, row, std::identity(), to.scales);
      });
    case WeightKernel::kMxfp4Csf: {
      const quant::CsfPlane plane = quant::CsfPlaneOf(piece);
      return for_panels(piece.rows, [&](int64_t row, const PanelPlace& to) {
        Interleave<uint32_t>(piece.codes, row, std::identity(), to.codes);
        WriteCsfScales(plane, row, to);
      });
    }
    case WeightKernel::kExl3:
      return for_panels(
          RoundUp(piece.rows, quant::kHadamardBlock),
          [&](int64_t row, const PanelPlace& to) { WriteTiles(piece, row, first_col, to); });
    case WeightKernel::kGeneral:
      return WriteGeneralPiece(
          weight, first_row, piece,
          [](std::byte* to, const void* from, int64_t bytes) { std::memcpy(to, from, bytes); });
  }
}

void BindWeights(CpuBackend& cpu) { cpu.Embed.Bind(Embed, cpu); }

}  // namespace ringlet::kernels
