#include "model/families/sparse_decoder.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/tiles.h"
#include "model/families/decoder.h"
#include "model/families/rotary.h"

namespace ringlet::model {
namespace {

constexpr int64_t kMaxRatio = 4096;

// transformers keeps each of the two RoPEs in a section of `rope_parameters`.
Rotary ReadSparseRope(const Config& config, bool compressed) {
  const int64_t rope_dim =
      ReadRopeDim(config, "qk_rope_head_dim", config.Size({"head_dim"}, kMaxHeadDim));
  const Config sections = config.Section({"rope_parameters"});
  const std::string_view section = compressed ? "compress" : "main";
  const Config scaling = compressed && !sections.Has(section)
                             ? config.Section({"rope_scaling", "rope_parameters"})
                             : sections.Section({section});
  const std::string_view key = compressed ? "compress_rope_theta" : "rope_theta";
  const double theta =
      sections.Section({section}).Has("rope_theta")
          ? scaling.Positive("rope_theta")
          : (!config.Has(key) && sections.Has(key) ? sections : config).Positive(key);
  // There is no YaRN magnitude factor.
  return {RotaryOf(config, scaling, theta, rope_dim).frequencies};
}

AttentionBlock ReadWindowAttention(const Config& config) {
  RequireFlag(config, "attention_bias", false);
  config.Size({"num_key_value_heads"}, 1, 1);
  AttentionBlock attention{.heads = config.Size({"num_attention_heads"}, kMaxHeads),
                           .head_dim = config.Size({"head_dim"}, kMaxHeadDim)};
  attention.kv_heads = config.Size({"o_groups"}, attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    config.Refuse("o_groups", "does not divide num_attention_heads. Correct one.");
  }
  attention.scale = 1 / std::sqrt(static_cast<float>(attention.head_dim));
  attention.kind = SparseAttention{.query_rank = config.Size({"q_lora_rank"}, kMaxHidden),
                                   .output_rank = config.Size({"o_lora_rank"}, kMaxHidden),
                                   .window = config.Size({"sliding_window"}, kMaxRowsRead),
                                   .rotary = ReadSparseRope(config, false)};
  return attention;
}

}  // namespace

ModelDescription ReadSparseDecoder(const Config& config) {
  RequireText(config, "scoring_func", "sqrtsoftplus");
  ExpertsBlock experts = ReadDeepseekExperts(config, kernels::Router::Score::kSqrtSoftplus);
  if (config.Number("swiglu_limit") != 0) {
    experts.glu.limit = static_cast<float>(config.Positive("swiglu_limit"));
  }
  config.Positive("rms_norm_eps");  // Required here, where it may be far from the usual one.
  ModelDescription model = ReadBackbone(config, {ReadWindowAttention(config), experts});
  model.fp8_activations = true;
  model.hyper_connections = ReadHyperConnections(config);
  return model;
}

Layer WindowLayerLike(const Config& config, const Layer& like) {
  Layer layer = ReadSparseDecoder(config).layers.front();
  auto& attention = std::get<SparseAttention>(layer.attention.kind);
  const auto& model_attention = std::get<SparseAttention>(like.attention.kind);
  attention.window_rows = model_attention.window_rows;
  attention.query_norm = model_attention.query_norm;
  return layer;
}

std::vector<Compression> ReadCompression(const Config& config, int64_t layers) {
  std::vector<Compression> all;
  const bool by_type = !config.Has("compress_ratios") && config.Has("layer_types");
  for (const int64_t ratio : config.Integers("compress_ratios")) all.push_back({ratio, ratio == 4});
  for (const std::string& type :
       by_type ? config.Texts("layer_types") : std::vector<std::string>{}) {
    all.push_back({type == "sliding_attention"
                       ? 0
                       : config.Section({"compress_rates"}).Size({type}, kMaxRatio),
                   type == "compressed_sparse_attention"});
  }
  const auto valid = [](Compression c) { return c.ratio >= 0 && c.ratio <= kMaxRatio; };
  if (std::ssize(all) < layers || !std::ranges::all_of(all, valid)) {
    config.Refuse(by_type ? "layer_types" : "compress_ratios",
                  fmt::format("should give each of the {} layers a ratio from 0 to {}. Correct it "
                              "or download the file again.",
                              layers, kMaxRatio));
  }
  all.resize(layers);  // The others are the drafter's.
  return all;
}

SparseAttention& Compress(const Config& config, Layer& layer, int64_t ratio) {
  auto& attention = std::get<SparseAttention>(layer.attention.kind);
  attention.ratio = ratio;
  if (ratio > 0) attention.rotary = ReadSparseRope(config, true);
  return attention;
}

void AddIndexer(const Config& config, SparseAttention& attention) {
  const int64_t head_dim = config.Size({"index_head_dim"}, kMaxHeadDim);
  RequireWithinIndexHead(config, "index_head_dim", attention.rotary);
  attention.indexer = {.heads = config.Size({"index_n_heads"}, kMaxHeads),
                       .head_dim = head_dim,
                       .top_k = config.Size({"index_topk"}, kMaxRowsRead)};
  attention.index_rows = {
      .width = head_dim, .coded = head_dim, .code = quant::RowFormat::Code::kE2m1};
}

}  // namespace ringlet::model
