// Block FP8, as DeepSeek, MiniMax, ModelOpt and compressed-tensors store it. MXFP8 is one kind.
#include "model/checkpoint/formats/block_fp8.h"

#include <algorithm>
#include <bit>

#include "core/units.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/fp8.h"

namespace ringlet::model {
namespace {

constexpr quant::WeightFormat kMxfp8 = {
    .encoding = quant::Encoding::kFp8, .block_cols = quant::kMxGroup, .e8m0_scales = true};

quant::WeightFormat BlockFp8(int64_t rows, int64_t cols) {
  return {.encoding = quant::Encoding::kFp8,
          .block_rows = static_cast<int32_t>(rows),
          .block_cols = static_cast<int32_t>(cols)};
}

quant::WeightFormat ExpectedBlockFp8(const Wanted& wanted) {
  return wanted.announced.encoding == quant::Encoding::kFp8 ? wanted.announced : BlockFp8(128, 128);
}

Shape GridShape(const Wanted& wanted, const quant::WeightFormat& format) {
  Shape shape = wanted.WithCols(DivideUp(wanted.cols(), format.block_cols));
  shape.end()[-2] = DivideUp(shape.end()[-2], format.block_rows);
  return shape;
}

std::unique_ptr<StoredMatrix> FindBlockFp8(Catalogue& catalogue, const Wanted& wanted) {
  if (!HasFp8Codes(catalogue, wanted)) return nullptr;
  quant::WeightFormat format = ExpectedBlockFp8(wanted);
  const Shape* stored = Fp8ScaleShape(catalogue, wanted);
  // ModelOpt leaves a dimension of 1 after each of the grid's.
  const bool spaced = stored != nullptr && wanted.shape.size() == 2 && stored->size() == 4 &&
                      (*stored)[1] == 1 && (*stored)[3] == 1;
  if (stored != nullptr)
    format =
        BlockFp8For(wanted, spaced ? Shape{(*stored)[0], (*stored)[2]} : *stored).value_or(format);
  const Shape grid = GridShape(wanted, format);
  return TakeFp8(catalogue, wanted, format, spaced ? Shape{grid[0], 1, grid[1], 1} : grid);
}

// `section` may give the block under `key`.
quant::WeightFormat AnnouncedBlocks(const Config& section, std::string_view key) {
  std::vector<int64_t> block = section.Integers(key);
  if (block.empty()) block = {128, 128};
  const auto valid = [](int64_t n) {
    return n >= 1 && n <= 128 && std::has_single_bit<uint64_t>(n);
  };
  if (block.size() != 2 || !std::ranges::all_of(block, valid))
    section.Refuse(key, "should be two powers of two up to 128. Use another checkpoint.");
  quant::WeightFormat format = BlockFp8(block[0], block[1]);
  format.e8m0_scales = section.Text({"scale_fmt"}, "") == "ue8m0";
  return format;
}

bool AnnounceBlockFp8(const Config& config, const Config& quantization, Announcement& said) {
  const std::string method = quantization.Text({"quant_method"});
  const std::string algorithm = method == "modelopt" ? quantization.Text({"quant_algo"}) : "";
  if (method == "mxfp8" || algorithm == "MXFP8" ||
      quantization.Text({"format"}, "") == "mxfp8-quantized") {
    AnnounceLinear(kMxfp8, quantization, said);
    return true;
  }
  if (algorithm.starts_with("FP8")) {  // Such as FP8_PB_WO. The other formats have taken theirs.
    AnnounceLinear(BlockFp8(128, 128), quantization, said);
    return true;
  }
  if (method == "compressed-tensors" && (CompressedFp8Strategy(quantization) == "block" ||
                                         (quantization.Text({"format"}) == "float-quantized" &&
                                          !quantization.Has("config_groups")))) {
    const Config weights = CompressedTensorsWeights(quantization);
    AnnounceLinear(weights.HasList("block_structure")
                       ? AnnouncedBlocks(weights, "block_structure")
                       : AnnouncedBlocks(quantization, "weight_block_size"),
                   quantization, said);
    return true;
  }
  if (method == "compressed-tensors" && CompressedFp8Strategy(quantization) == "group") {
    const Config weights = CompressedTensorsWeights(quantization);
    const int64_t group = weights.Size({"group_size"}, 128);
    if (!std::has_single_bit<uint64_t>(group))
      weights.Refuse("group_size", "should be a power of two. Use another checkpoint.");
    AnnounceLinear(BlockFp8(1, group), quantization, said);
    return true;
  }
  if (method != "fp8" && method != "mxfp4_csf") return false;
  AnnounceLinear(AnnouncedBlocks(quantization, "weight_block_size"), quantization, said);
  if (quantization.Text({"expert_dtype"}, config.Text({"expert_dtype"}, "")) == "fp4")
    said.experts = {.encoding = quant::Encoding::kMxfp4};
  if (method == "mxfp4_csf" || quantization.Has("weight_scale_encoding"))
    said.experts = {.encoding = quant::Encoding::kMxfp4Csf};
  return true;
}

std::vector<RandomPart> RandomBlockFp8(const RandomMatrix& matrix) {
  const Wanted& wanted = matrix.wanted;
  if (matrix.method == "modelopt") {
    std::vector<RandomPart> parts =
        RandomFp8(matrix, wanted.name + "_scale", GridShape(wanted, wanted.announced));
    if (wanted.announced.e8m0_scales) parts.back().dtype = "U8";
    return parts;
  }
  return RandomFp8(
      matrix, wanted.announced.e8m0_scales ? wanted.Sibling(".scale") : wanted.name + "_scale_inv",
      GridShape(wanted, wanted.announced));
}

constexpr std::string_view kE8m0Members = R"("scale_fmt": "ue8m0")";

constexpr SynthFormat kBlockFp8Synth[] = {
    {"fp8", {kBlockFp8Members}},
    {"fp8-e8m0", {kBlockFp8Members, kE8m0Members}},
    {"fp8-32", {kBlockFp8Members, kSmallBlockMembers}},
    {"fp8-32-e8m0", {kBlockFp8Members, kSmallBlockMembers, kE8m0Members}},
    {"mxfp8", {R"("quant_method": "modelopt", "quant_algo": "MXFP8")"}}};

}  // namespace

// Dividing the sizes by the grid's would give a wrong block for a ragged matrix.
std::optional<quant::WeightFormat> BlockFp8For(const Wanted& wanted, const Shape& grid) {
  for (const quant::WeightFormat& format :
       {ExpectedBlockFp8(wanted), BlockFp8(128, 128), BlockFp8(32, 32), BlockFp8(1, 32)}) {
    if (GridShape(wanted, format) == grid) return format;
  }
  return std::nullopt;
}

extern constexpr CheckpointFormat kBlockFp8Format = {
    quant::Encoding::kFp8, FindBlockFp8, AnnounceBlockFp8, RandomBlockFp8, kBlockFp8Synth};

}  // namespace ringlet::model
