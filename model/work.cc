#include "model/work.h"

#include <cmath>
#include <span>

namespace ringlet::model {
namespace {

// The share of tokens that read the whole tensor. Vectors and single rows are too small to count.
double ReadShare(const ModelDescription& model, const TensorSpec& tensor) {
  if (tensor.layer >= model.depth()) return 0;
  if (tensor.role == Role::kHcFunction) return 1;
  if (tensor.holding != Holding::kMatrix || (tensor.role == Role::kEmbedding && !model.tied_head))
    return 0;
  if (tensor.precision != Precision::kRoutedExpert) return 1;
  const ExpertsBlock& block = model.layers[tensor.layer].experts;
  return static_cast<double>(block.router.top_k) / static_cast<double>(block.experts);
}

}  // namespace

Work WorkOf(const ModelDescription& model) {
  double bytes = 0;
  double flops = 0;
  for (const TensorSpec& tensor : model.tensors) {
    const double share = ReadShare(model, tensor);
    bytes += share * static_cast<double>(tensor.stored_bytes());
    // Prefill needs the LM head for the last token only.
    if (tensor.split.axis != Split::Axis::kVocabulary) {
      flops += share * static_cast<double>(2 * tensor.rows * tensor.cols);
    }
  }
  // One for the embedding, one for sampling and one for each Engram table.
  int64_t all_reduces = 2 + (model.engram ? std::ssize(model.engram->tables) : 0);
  for (const Layer& layer : std::span(model.layers).first(model.depth())) {
    all_reduces += layer.attention.traits().all_reduces + (layer.experts.latent > 0 ? 2 : 1);
  }
  return {std::llround(bytes), std::llround(flops), all_reduces};
}

int64_t DecodeBytesOf(const ModelDescription& model, const Shard& shard) {
  double bytes = 0;
  for (const TensorSpec& tensor : model.tensors) {
    const Region region = RegionOf(tensor, shard);
    const double held = static_cast<double>(region.rows * region.cols) /
                        static_cast<double>(tensor.rows * tensor.cols);
    bytes += ReadShare(model, tensor) * held * static_cast<double>(tensor.stored_bytes());
  }
  return std::llround(bytes);
}

}  // namespace ringlet::model
