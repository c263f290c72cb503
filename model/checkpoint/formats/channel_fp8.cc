// FP8 with a scale for each output, as compressed-tensors, ModelOpt and FBGEMM store it.
#include "quant/weights/channel_fp8.h"

#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/block_fp8.h"
#include "model/checkpoint/formats/fp8.h"

namespace ringlet::model {
namespace {

constexpr quant::WeightFormat kChannelFp8 = quant::Format<quant::Encoding::kChannelFp8>::kExample;

// The scales are [outputs, 1] or, from ModelOpt, [outputs].
std::unique_ptr<StoredMatrix> FindChannelFp8(Catalogue& catalogue, const Wanted& wanted) {
  const Shape* scales = Fp8ScaleShape(catalogue, wanted);
  if (scales == nullptr || BlockFp8For(wanted, *scales)) return nullptr;
  const Shape outputs(wanted.shape.begin(), wanted.shape.end() - 1);
  if (*scales != wanted.WithCols(1) && *scales != outputs) return nullptr;
  return TakeFp8(catalogue, wanted, kChannelFp8, *scales);
}

bool IsChannelFp8(const Config& quantization) {
  const std::string method = quantization.Text({"quant_method"});
  if (method == "modelopt") return quantization.Text({"quant_algo"}) == "FP8_PER_CHANNEL_PER_TOKEN";
  if (method == "compressed-tensors") return CompressedFp8Strategy(quantization) == "channel";
  return method == "fbgemm_fp8";
}

bool AnnounceChannelFp8(const Config&, const Config& quantization, Announcement& said) {
  if (!IsChannelFp8(quantization)) return false;
  AnnounceLinear(kChannelFp8, quantization, said);
  return true;
}

std::vector<RandomPart> RandomChannelFp8(const RandomMatrix& matrix) {
  return RandomFp8(matrix, matrix.wanted.name + "_scale", matrix.wanted.WithCols(1));
}

constexpr SynthFormat kChannelFp8Synth[] = {{"fp8-channel", {R"(
  "quant_method": "compressed-tensors", "format": "float-quantized", "ignore": ["lm_head"],
  "config_groups": {"group_0": {"targets": ["Linear"],
  "weights": {"num_bits": 8, "type": "float", "strategy": "channel"}}})"}}};

}  // namespace

extern constexpr CheckpointFormat kChannelFp8Format = {
    kChannelFp8.encoding, FindChannelFp8, AnnounceChannelFp8, RandomChannelFp8, kChannelFp8Synth};

}  // namespace ringlet::model
