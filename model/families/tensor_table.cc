#include "model/families/tensor_table.h"

#include <fmt/core.h>

namespace ringlet::model {
namespace {

// One tensor has the index queries and then the key.
void AddGqaIndexer(TableWriter& layer, const PooledIndexer& indexer) {
  const int64_t hidden = layer.model().hidden;
  const int64_t width = indexer.head_dim;
  const int64_t queries = indexer.heads * width;
  for (const auto& [role, first, rows] :
       {std::tuple(Role::kIndexQuery, int64_t{0}, queries), {Role::kIndexValue, queries, width}}) {
    layer.AddMatrix(role, {}, rows, hidden, {}, Precision::kPlain);
    layer.AddSpelling("self_attn.indexer.index_qk_proj.weight", {queries + width, hidden}, first);
  }
  layer.AddNorm(Role::kIndexQueryNorm, {"self_attn.indexer.q_layernorm.weight"}, width);
  layer.AddNorm(Role::kIndexNorm, {"self_attn.indexer.k_layernorm.weight"}, width);
}

// By HcUse, as are all such lists here.
constexpr std::array kInputNormRoles = {Role::kAttentionNorm, Role::kExpertsNorm, Role::kFinalNorm};

void AddStreamGates(TableWriter& writer, HcUse use) {
  constexpr std::array kModules = {"attn_hyper_connection", "mlp_hyper_connection",
                                   "hyper_connection_mixer"};
  const auto named = [&](std::string_view leaf) {
    return Names{fmt::format("{}.{}.weight", kModules[use], leaf)};
  };
  const auto [count, rank] = *writer.model().gated_streams;
  const int64_t width = count * writer.model().hidden;
  const auto add = [&](Role role, std::string_view leaf, int64_t rows, int64_t cols) {
    writer.AddMatrix(role, named(leaf), rows, cols, {}, Precision::kPlain).index = use;
  };
  writer.AddNorm(kInputNormRoles[use], named("hc_norm"), width);
  add(Role::kStreamsDown, "input_mix_weight_down", rank, width);
  add(Role::kStreamsUp, "input_mix_weight_up", width, rank);
  if (use != kForHead) add(Role::kStreamsInject, "block_inject_weight", count, width);
}

void AddDepthScores(TableWriter& writer, HcUse use) {
  constexpr std::array kModules = {"self_attention_res", "mlp_res", "output_attn_res"};
  const int64_t hidden = writer.model().hidden;
  writer.AddNorm(Role::kDepthNorm, {fmt::format("{}_norm.weight", kModules[use])}, hidden).index =
      use;
  writer
      .AddVector(Role::kDepthProjection, {fmt::format("{}_proj.weight", kModules[use])},
                 {1, hidden})
      .index = use;
}

void AddReading(TableWriter& writer, HcUse use) {
  constexpr std::array kNorms = {"input_layernorm.weight", "post_attention_layernorm.weight",
                                 "norm.weight"};
  const ModelDescription& model = writer.model();
  if (model.gated_streams) return AddStreamGates(writer, use);
  writer.AddNorm(kInputNormRoles[use], {kNorms[use]}, model.hidden);
  if (model.HasPlainResidual(writer.number())) return;
  if (model.depth_blocks) return AddDepthScores(writer, use);
  if (use != kForHead || !model.hyper_connections->mean_head)
    AddHcWeights(writer, use, Precision::kPlain);
}

}  // namespace

void AddHcWeights(TableWriter& writer, HcUse use, Precision function) {
  constexpr std::array kPublished = {"hc_attn_", "hc_ffn_", "hc_head_"};
  constexpr std::array kResaved = {"attn_hc.", "ffn_hc.", "hc_head.hc_"};
  const HyperConnections& connections = *writer.model().hyper_connections;
  const int64_t outputs = use == kForHead ? connections.hc_mult : connections.coefficients();
  const auto add = [&](Role role, const std::string& leaf, const std::vector<int64_t>& shape,
                       Precision precision) {
    writer.AddVector(role, {kPublished[use] + leaf, kResaved[use] + leaf}, shape, {}, precision)
        .index = use;
  };
  add(Role::kHcFunction, "fn", {outputs, connections.hc_mult * writer.model().hidden}, function);
  add(Role::kHcBase, "base", {outputs}, Precision::kF32);
  add(Role::kHcScale, "scale", {use == kForHead ? 1 : 3}, Precision::kF32);
}

void AddGroupedQueryAttention(TableWriter& layer) {
  using Axis = Split::Axis;
  using Norm = GroupedQueryAttention::Norm;
  const AttentionBlock& block = layer.layer().attention;
  const auto& kind = std::get<GroupedQueryAttention>(block.kind);
  const int64_t hidden = layer.model().hidden;
  const Split by_query{Axis::kQueryHeads, false, block.head_dim};
  const Split by_kv{Axis::kKvHeads, false, block.head_dim};
  const int64_t queries = block.heads * block.head_dim;
  const int64_t keys = block.kv_heads * block.head_dim;
  const int64_t each = (kind.gated ? 2 : 1) * block.head_dim;
  layer.AddMatrix(Role::kQuery, {"self_attn.q_proj.weight"}, each * block.heads, hidden,
                  {Axis::kQueryHeads, false, each});
  layer.AddMatrix(Role::kKey, {"self_attn.k_proj.weight"}, keys, hidden, by_kv);
  layer.AddMatrix(Role::kValue, {"self_attn.v_proj.weight"}, keys, hidden, by_kv);
  layer.AddMatrix(Role::kOutput, {"self_attn.o_proj.weight"}, hidden, queries,
                  {Axis::kQueryHeads, true, block.head_dim});
  if (kind.qkv_bias) {
    layer.AddVector(Role::kQueryBias, {"self_attn.q_proj.bias"}, {queries}, by_query);
    layer.AddVector(Role::kKeyBias, {"self_attn.k_proj.bias"}, {keys}, by_kv);
    layer.AddVector(Role::kValueBias, {"self_attn.v_proj.bias"}, {keys}, by_kv);
  }
  if (kind.output_bias) layer.AddVector(Role::kOutputBias, {"self_attn.o_proj.bias"}, {hidden});
  if (kind.indexer) AddGqaIndexer(layer, *kind.indexer);
  if (kind.norm == Norm::kNone) return;
  const bool across = kind.norm == Norm::kAcrossHeads;
  layer.AddNorm(Role::kQueryNorm, {"self_attn.q_norm.weight"}, across ? queries : block.head_dim,
                across ? by_query : Split{});
  layer.AddNorm(Role::kKeyNorm, {"self_attn.k_norm.weight"}, across ? keys : block.head_dim,
                across ? by_kv : Split{});
}

void AddDecoderLayer(TableWriter& layer, const ExpertNames& names, AddAttention add_attention) {
  AddReading(layer, kForAttention);
  add_attention(layer);
  AddReading(layer, kForExperts);
  layer.AddExperts(names);
}

void AddLastReading(TableWriter& writer) { AddReading(writer, kForHead); }

ModelDescription WithTensors(ModelDescription model, const ExpertNames& names,
                             AddAttention add_attention) {
  TableWriter body(model, 0, model.root);
  body.AddEmbedding({"embed_tokens.weight"});
  AddLastReading(body);
  const std::string outside = model.root.starts_with("model.") ? "" : "language_model.";
  TableWriter(model, 0, outside).AddHead({"lm_head.weight"});
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    TableWriter layer(model, i, fmt::format("{}layers.{}.", model.root, i));
    AddDecoderLayer(layer, names, add_attention);
  }
  return model;
}

}  // namespace ringlet::model
