#include "model/families/tensor_table.h"

#include <fmt/core.h>

namespace ringlet::model {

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
  layer.AddMatrix(Role::kQuery, {"self_attn.q_proj.weight"}, queries, hidden, by_query);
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
  if (kind.norm == Norm::kNone) return;
  const bool across = kind.norm == Norm::kAcrossHeads;
  layer.AddVector(Role::kQueryNorm, {"self_attn.q_norm.weight"},
                  {across ? queries : block.head_dim}, across ? by_query : Split{});
  layer.AddVector(Role::kKeyNorm, {"self_attn.k_norm.weight"}, {across ? keys : block.head_dim},
                  across ? by_kv : Split{});
}

ModelDescription WithTensors(ModelDescription model, const ExpertNames& names,
                             AddAttention add_attention) {
  TableWriter(model).AddEnds({"model.embed_tokens.weight"}, {"model.norm.weight"},
                             {"lm_head.weight"});
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    TableWriter layer(model, i, fmt::format("model.layers.{}.", i));
    layer.AddVector(Role::kAttentionNorm, {"input_layernorm.weight"}, {model.hidden});
    add_attention(layer);
    layer.AddExperts(names);
  }
  return model;
}

}  // namespace ringlet::model
