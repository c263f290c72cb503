#include "model/shard.h"

#include <algorithm>

namespace ringlet::model {
namespace {

template <class Axis>
Region Cut(const TensorSpec& tensor, Extent<Axis> extent) {
  const Split& split = tensor.split;
  const auto place = [&](int64_t index) {
    return std::clamp<int64_t>((index - split.first) * split.stride, 0,
                               split.columns ? tensor.cols : tensor.rows);
  };
  const int64_t first = place(extent.begin);
  const int64_t count = place(extent.end) - first;
  return split.columns ? Region{0, tensor.rows, first, count}
                       : Region{first, count, 0, tensor.cols};
}

}  // namespace

Region RegionOf(const TensorSpec& tensor, const Shard& shard) {
  const LayerShard& layer = shard.layers.at(tensor.layer);
  switch (tensor.split.axis) {
    case Split::Axis::kQueryHeads:
      return Cut(tensor, layer.heads);
    case Split::Axis::kKvHeads:
      return Cut(tensor, layer.kv_heads);
    case Split::Axis::kChannels:
      return Cut(tensor, layer.experts.at(tensor.index));
    case Split::Axis::kVocabulary:
      return Cut(tensor, shard.vocabulary);
    case Split::Axis::kNone:
      break;
  }
  return {0, tensor.rows, 0, tensor.cols};
}

}  // namespace ringlet::model
