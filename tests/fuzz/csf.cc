// The input is a container's manifest and contract, as two fields, if it begins with a brace.
// Otherwise it is a scale plane: layout, slabs, columns, four bytes for a slice, then its tensors.
#include "model/checkpoint/formats/csf.h"

#include <cstring>
#include <deque>

#include "core/error.h"
#include "core/units.h"
#include "model/checkpoint/layout.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

constexpr char kBlocked = 1;
constexpr char kOneByteShort = 2;

void RunContainer(Input input) {
  PutInScratch(model::kCsfManifestFile, input.Field());
  PutInScratch(model::kCsfContractFile, input.rest());
  if (!model::IsCsfContainer(Scratch())) return;
  const std::vector<std::filesystem::path> files = model::ListSafetensors(Scratch());
  RINGLET_CHECK(!files.empty());
  for (const std::filesystem::path& file : files) {
    RINGLET_CHECK(file.lexically_normal().parent_path() == Scratch() / model::kCsfTensorFolder);
  }
}

quant::CsfPlane ReadPlane(int64_t layout, int64_t rows, int64_t cols, Input input) {
  model::FileHeader header{"plane"};
  std::string data;
  const auto add = [&](const std::string& suffix, const char* dtype, int64_t bytes) {
    if ((layout & kOneByteShort) != 0 && bytes > 0) --bytes;
    header.tensors["s" + suffix] = {dtype, {}, std::ssize(data), bytes};
    data += input.Exactly(bytes);
  };
  if ((layout & kBlocked) != 0) {
    const int64_t pages = DivideUp(DivideUp(rows, 128) * DivideUp(cols, 4), 32);
    add(".csf32_page_bases", "U32", 4 * pages);
    add(".csf32_offsets", "U16", 2 * (pages + rows / 32 * DivideUp(cols, 2)));
    add(".csf32_bases", "U8", rows);
    add(".csf32_codes", "U8", rows * cols / 8);
    add(".csf32_exceptions", "U16", std::ssize(input.rest()) / 2 * 2);
  } else {
    add(".mxfp4_csf_fixed", "U8", rows / quant::kCsfSlabRows * quant::CsfSlabBytes(cols));
    add(".mxfp4_csf_exceptions", "U32", std::ssize(input.rest()) / 4 * 4);
  }
  model::Catalogue catalogue({&header, 1});
  const model::CsfParts parts = model::CsfParts::Find(catalogue, "s", rows, cols).value();

  // Kept between inputs, since mapping a reader's buffers takes longer than all the rest.
  static std::deque<model::WeightFile> files;
  static model::PartReader reader(files);
  files.clear();
  files.emplace_back(PutInScratch("plane", data));
  reader.Clear();
  return parts.Read(reader);
}

void RunPlane(Input input) {
  const int64_t layout = input.Byte();
  const int64_t slabs = 1 + input.Byte() % 12;
  const int64_t cols = 1 + input.Byte() % 80;
  Region region{.first_row = input.Byte() % slabs * quant::kCsfSlabRows,
                .first_col = input.Byte() % cols};
  region.rows =
      (1 + input.Byte() % (slabs - region.first_row / quant::kCsfSlabRows)) * quant::kCsfSlabRows;
  region.cols = 1 + input.Byte() % (cols - region.first_col);
  const quant::CsfPlane plane = ReadPlane(layout, slabs * quant::kCsfSlabRows, cols, input);

  const std::vector<uint8_t> whole = plane.Expand();
  const quant::CsfPlane slice = plane.Slice(region);
  RINGLET_CHECK(slice.Fault().empty());
  const std::vector<uint8_t> part = slice.Expand();
  for (int64_t r = 0; r < region.rows; ++r) {
    RINGLET_CHECK(std::memcmp(&part[r * region.cols],
                              &whole[(region.first_row + r) * cols + region.first_col],
                              region.cols) == 0);
  }
  const quant::CsfPlane again = quant::CsfPlane::Compress(part, region.rows, region.cols);
  RINGLET_CHECK(again.Fault().empty() && again.Expand() == part);
}

void Run(std::string_view input) {
  (input.starts_with('{') ? RunContainer : RunPlane)(Input(input));
}

std::vector<std::string> Seeds() {
  const ScratchFolder folder;
  model::WriteCsfContainerFiles(folder.path(), "deepseek_v41",
                                {{"a.weight", "one.safetensors"}, {"b.weight", "two.safetensors"}});
  const auto start = [](char layout, char slabs, char cols) {
    return std::string{layout, static_cast<char>(slabs - 1), static_cast<char>(cols - 1), 1, 1, 0,
                       8};
  };
  return {ReadFile(folder.path() / model::kCsfManifestFile, kMiB) + '\0' +
              ReadFile(folder.path() / model::kCsfContractFile, kMiB),
          start(0, 2, 11) + std::string(2 * quant::CsfSlabBytes(11), 5) +
              BytesOfValue(quant::CsfException(3, 120)) +
              BytesOfValue(quant::CsfException(200, 130)),
          // One block, with two exceptions.
          start(kBlocked, 2, 2) + BytesOfValue<uint32_t>(0) + BytesOfValue<uint32_t>(2 << 16) +
              std::string(32 + 8, 120) + BytesOfValue<uint32_t>(0x7F217E02),
          // Two pages of blocks, with none.
          start(kBlocked, 10, 69) + std::string(400, 0)};
}

}  // namespace

const Target kCsf = {"csf", Run, Seeds};

}  // namespace ringlet::fuzz
