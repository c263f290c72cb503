// FP8 with one scale for a matrix, as compressed-tensors, ModelOpt and vLLM's `fp8` store it.
#include "quant/weights/tensor_fp8.h"

#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/formats/block_fp8.h"
#include "model/checkpoint/formats/fp8.h"

namespace ringlet::model {
namespace {

constexpr quant::WeightFormat kTensorFp8 = quant::Format<quant::Encoding::kTensorFp8>::kExample;

// The dimensions along which the tensor stacks matrices.
Shape StackOf(const Wanted& wanted) { return {wanted.shape.begin(), wanted.shape.end() - 2}; }

// A scale is [] or [1]. A stack has one, or one for each of its matrices.
std::unique_ptr<StoredMatrix> FindTensorFp8(Catalogue& catalogue, const Wanted& wanted) {
  const Shape* scales = Fp8ScaleShape(catalogue, wanted);
  if (scales == nullptr || BlockFp8For(wanted, *scales)) return nullptr;
  Shape stack = *scales;
  while (!stack.empty() && stack.back() == 1) stack.pop_back();
  if (!stack.empty() && stack != StackOf(wanted)) return nullptr;
  return TakeFp8(catalogue, wanted, kTensorFp8, *scales);
}

bool IsTensorFp8(const Config& config, const Config& quantization) {
  const std::string method = quantization.Text({"quant_method"});
  if (method == "modelopt") return quantization.Text({"quant_algo"}) == "FP8";
  if (method == "compressed-tensors") return CompressedFp8Strategy(quantization) == "tensor";
  // DeepSeek's keys imply blocks, even where their size is left out.
  return method == "fp8" && !quantization.Has("weight_block_size") &&
         !quantization.Has("scale_fmt") && !quantization.Has("expert_dtype") &&
         !config.Has("expert_dtype");
}

bool AnnounceTensorFp8(const Config& config, const Config& quantization, Announcement& said) {
  if (!IsTensorFp8(config, quantization)) return false;
  AnnounceLinear(kTensorFp8, quantization, said);
  return true;
}

std::vector<RandomPart> RandomTensorFp8(const RandomMatrix& matrix) {
  return RandomFp8(matrix, matrix.wanted.name + "_scale", StackOf(matrix.wanted));
}

constexpr SynthFormat kTensorFp8Synth[] = {
    {"fp8-tensor", {R"("quant_method": "fp8", "activation_scheme": "dynamic")"}}};

}  // namespace

extern constexpr CheckpointFormat kTensorFp8Format = {
    kTensorFp8.encoding, FindTensorFp8, AnnounceTensorFp8, RandomTensorFp8, kTensorFp8Synth};

}  // namespace ringlet::model
