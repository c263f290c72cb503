#pragma once

#include <vector>

#include "model/description.h"
#include "model/families/table_writer.h"

// What DeepSeek-V4 and its successor have in common.
namespace ringlet::model {

// A model with hyper-connections whose layers have only a sliding window, and no tensors yet.
ModelDescription ReadSparseDecoder(const Config& config);

// For a drafter: a layer with only a window, which it treats as `like` does.
Layer WindowLayerLike(const Config& config, const Layer& like);

struct Compression {
  int64_t ratio = 0;
  bool indexed = false;  // As transformers names the layer or, failing that, if the ratio is 4.
};
// For each layer, from `compress_ratios`, or from `layer_types` and `compress_rates`.
std::vector<Compression> ReadCompression(const Config& config, int64_t layers);

// Gives the layer its compression ratio, and the RoPE that goes with one.
SparseAttention& Compress(const Config& config, Layer& layer, int64_t ratio);

// Also sets the format of the index keys.
void AddIndexer(const Config& config, SparseAttention& attention);

// Fills model.tensors, under DeepSeek's names and those of transformers.
ModelDescription WithSparseTensors(ModelDescription model);
// Those of one layer, but for Engram's.
void AddSparseLayer(TableWriter& layer);

}  // namespace ringlet::model
