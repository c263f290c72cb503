#include <bit>

#include "model/families/families.h"
#include "model/families/sparse_decoder.h"

namespace ringlet::model {

ModelDescription DescribeDeepseekV4(const Config& config) {
  ModelDescription model = ReadSparseDecoder(config);
  const std::vector<Compression> compression = ReadCompression(config, std::ssize(model.layers));
  const std::vector<std::string> routing = config.Texts("mlp_layer_types");
  for (size_t i = 0; i < model.layers.size(); ++i) {
    Layer& layer = model.layers[i];
    layer.experts.hashed = i < routing.size()
                               ? routing[i] == "hash_moe"
                               : static_cast<double>(i) < config.Number("num_hash_layers");
    layer.experts.router_bias = !layer.experts.hashed;

    SparseAttention& attention = Compress(config, layer, compression[i].ratio);
    const int64_t width = layer.attention.head_dim;
    attention.query_norm = true;
    attention.window_rows =
        attention.compressed_rows = {width, DType::kBf16, width - attention.rotary.channels(),
                                     quant::RowFormat::Code::kE4m3, 64};
    attention.has_compressor = attention.position_bias = attention.ratio > 0;
    if (!compression[i].indexed) continue;
    AddIndexer(config, attention);
    attention.overlap = attention.makes_selection = attention.indexer->own_compressor = true;
    if (!std::has_single_bit<uint64_t>(attention.indexer->head_dim)) {
      config.Refuse("index_head_dim", "must be a power of two, for its Hadamard transform.");
    }
  }
  return WithSparseTensors(std::move(model));
}

}  // namespace ringlet::model
