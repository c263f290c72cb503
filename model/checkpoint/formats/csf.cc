// MXFP4's compressed scale planes: the slabs of the CSF container, and the later csf_32x2_v1.
#include "model/checkpoint/formats/csf.h"

#include <fmt/format.h>

#include "core/units.h"
#include "model/checkpoint/formats/random_part.h"

namespace ringlet::model {
namespace {

constexpr int64_t kBlockRows = 32;
constexpr int64_t kTileRows = 128;
constexpr int64_t kTileCols = 4;
constexpr int64_t kPageTiles = 32;

// Calls visit(page, block) for the blocks of csf_32x2_v1, in their stored order.
template <class Visit>
void ForEachBlock(int64_t rows, int64_t cols, const Visit& visit) {
  int64_t tile = 0;
  for (int64_t top = 0; top < rows; top += kTileRows) {
    for (int64_t left = 0; left < cols; left += kTileCols, ++tile) {
      for (int64_t c = left; c < std::min(cols, left + kTileCols); c += 2) {
        for (int64_t r = top; r < std::min(rows, top + kTileRows); r += kBlockRows) {
          visit(tile / kPageTiles, Region{r, kBlockRows, c, std::min<int64_t>(2, cols - c)});
        }
      }
    }
  }
}

}  // namespace

std::optional<CsfParts> CsfParts::Find(Catalogue& catalogue, const std::string& scale, int64_t rows,
                                       int64_t cols) {
  const std::string first = catalogue.FirstOf({scale + ".mxfp4_csf_fixed", scale + ".csf32_bases"});
  if (first.empty()) return std::nullopt;
  const bool blocked = first.ends_with("bases");
  if (rows % (blocked ? kBlockRows : quant::kCsfSlabRows) != 0 ||
      rows * cols >= quant::kCsfMaxScales) {
    catalogue.Refuse(first, fmt::format("cannot hold the {} by {} scales that config.json implies. "
                                        "Check that the config and the weights are of one model.",
                                        rows, cols));
  }
  CsfParts found;
  found.rows_ = rows;
  found.cols_ = cols;
  // The length is exact, or else the most that is possible.
  const auto take = [&](const char* suffix, std::string_view type, int64_t bytes, bool exact) {
    catalogue.Require(scale + suffix, first);
    const Part& part = found.parts_.emplace_back(catalogue.Take(scale + suffix, {type}));
    if (exact ? part.bytes == bytes : part.bytes <= bytes) return;
    catalogue.Refuse(part.name,
                     fmt::format("has {} bytes, but {} by {} scales take {}{}. Download "
                                 "the file again.",
                                 part.bytes, rows, cols, exact ? "" : "at most ", bytes));
  };
  if (blocked) {
    const int64_t pages =
        DivideUp(DivideUp(rows, kTileRows) * DivideUp(cols, kTileCols), kPageTiles);
    take(".csf32_bases", "U8", rows, true);
    take(".csf32_codes", "U8", rows * cols / 8, true);
    take(".csf32_page_bases", "U32", 4 * pages, true);
    take(".csf32_offsets", "U16", 2 * (pages + rows / kBlockRows * DivideUp(cols, 2)), true);
    take(".csf32_exceptions", "U16", 2 * rows * cols, false);
  } else {
    take(".mxfp4_csf_fixed", "U8", rows / quant::kCsfSlabRows * quant::CsfSlabBytes(cols), true);
    take(".mxfp4_csf_exceptions", "U32", 4 * rows * cols, false);
  }
  return found;
}

quant::CsfPlane CsfParts::Read(PartReader& reader) const {
  quant::CsfPlane plane = blocked()
                              ? ReadBlocked(reader)
                              : quant::CsfPlane{rows_, cols_, reader.ReadAll<uint8_t>(parts_[0]),
                                                reader.ReadAll<uint32_t>(parts_[1])};
  if (const std::string_view fault = plane.Fault(); !fault.empty()) {
    reader.Refuse(parts_[0], fmt::format("is a scale plane that {}", fault));
  }
  return plane;
}

quant::CsfPlane CsfParts::ReadBlocked(PartReader& reader) const {
  const auto bases = reader.ReadAll<uint8_t>(parts_[0]);
  const auto bits = reader.ReadAll<uint8_t>(parts_[1]);
  const auto page_bases = reader.ReadAll<uint32_t>(parts_[2]);
  const auto offsets = reader.ReadAll<uint16_t>(parts_[3]);
  const auto records = reader.ReadAll<uint16_t>(parts_[4]);
  quant::CsfPlane plane = quant::CsfPlane::Empty(rows_, cols_);
  for (int64_t r = 0; r < rows_; ++r) plane.slabs[plane.BaseAt(r)] = bases[r];

  int64_t bit = 0;
  int64_t blocks = 0;
  size_t record = 0;
  ForEachBlock(rows_, cols_, [&](int64_t page, const Region& block) {
    for (int64_t i = 0; i < block.rows * block.cols; ++i, ++bit) {
      if ((bits[bit / 8] >> bit % 8 & 1) == 0) continue;
      plane.SetBit(block.first_row + i / block.cols, block.first_col + i % block.cols);
    }
    const uint16_t* bounds = &offsets[page + blocks++];
    const size_t base = page_bases[page] / 2;
    if (base + bounds[0] != record || bounds[1] < bounds[0] || base + bounds[1] > records.size()) {
      reader.Refuse(parts_[3], "does not divide the exceptions among the blocks");
    }
    for (; record < base + bounds[1]; ++record) {
      const int64_t r = (records[record] & 0xFF) / 2;
      const int64_t c = records[record] & 1;
      if (r >= block.rows || c >= block.cols) reader.Refuse(parts_[4], "points outside a block");
      plane.exceptions.push_back(quant::CsfException(
          (block.first_row + r) * cols_ + block.first_col + c, records[record] >> 8));
    }
  });
  std::ranges::sort(plane.exceptions, {}, quant::PositionOf);
  return plane;
}

std::vector<RandomPart> CsfPartsOf(const std::string& scale, quant::CsfPlane plane) {
  const auto kept = std::make_shared<const quant::CsfPlane>(std::move(plane));
  return {PartOf<uint8_t>(scale + ".mxfp4_csf_fixed", "U8", {std::ssize(kept->slabs)}, 1,
                          [kept](int64_t i) { return kept->slabs[i]; }),
          PartOf<uint32_t>(scale + ".mxfp4_csf_exceptions", "U32", {std::ssize(kept->exceptions)},
                           4, [kept](int64_t i) { return kept->exceptions[i]; })};
}

}  // namespace ringlet::model
