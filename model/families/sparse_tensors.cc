#include <fmt/core.h>

#include "model/families/sparse_decoder.h"
#include "model/families/tensor_table.h"

namespace ringlet::model {
namespace {

using Axis = Split::Axis;

// The `.weight` of a module in attention, as DeepSeek and as transformers name it.
Names InAttention(std::string_view published, std::string_view resaved) {
  return {fmt::format("attn.{}.weight", published), fmt::format("self_attn.{}.weight", resaved)};
}

struct CompressorRoles {
  Role value, gate, bias, norm;
};

void AddCompressor(TableWriter& layer, const SparseAttention& kind, int64_t width,
                   CompressorRoles roles, std::string_view published, std::string_view resaved) {
  const auto names = [&](std::string_view leaf, std::string_view resaved_leaf) {
    return Names{fmt::format("attn.{}.{}", published, leaf),
                 fmt::format("self_attn.{}.{}", resaved, resaved_leaf)};
  };
  const int64_t outputs = kind.overlap ? 2 * width : width;
  const int64_t hidden = layer.model().hidden;
  layer.AddMatrix(roles.value, names("wkv.weight", "kv_proj.weight"), outputs, hidden, {},
                  Precision::kPlain);
  if (kind.pools()) {
    layer.AddMatrix(roles.gate, names("wgate.weight", "gate_proj.weight"), outputs, hidden, {},
                    Precision::kPlain);
  }
  if (kind.position_bias) {
    layer.AddVector(roles.bias, names("ape", "position_bias"), {kind.ratio, outputs}, {},
                    Precision::kF32);
  }
  layer.AddVector(roles.norm, names("norm.weight", "kv_norm.weight"), {width});
}

void AddIndexing(TableWriter& layer, const SparseAttention& kind) {
  const SparseAttention::Indexer& indexer = *kind.indexer;
  const bool own = indexer.own_compressor;
  if (kind.has_compressor && own) {
    AddCompressor(layer, kind, indexer.head_dim,
                  {Role::kIndexValue, Role::kIndexGate, Role::kIndexBias, Role::kIndexNorm},
                  "indexer.compressor", "compressor.indexer");
  } else if (kind.has_compressor) {
    layer.AddMatrix(Role::kIndexValue, InAttention("indexer.wk", "indexer.k_proj"),
                    indexer.head_dim, layer.layer().attention.head_dim, {}, Precision::kPlain);
    layer.AddVector(Role::kIndexNorm, InAttention("indexer.k_norm", "indexer.k_norm"),
                    {indexer.head_dim});
  }
  if (!kind.makes_selection) return;
  layer.AddMatrix(
      Role::kIndexQuery,
      InAttention("indexer.wq_b", own ? "compressor.indexer.q_b_proj" : "indexer.q_b_proj"),
      indexer.heads * indexer.head_dim, kind.query_rank);
  layer.AddMatrix(Role::kIndexWeights,
                  InAttention("indexer.weights_proj", own ? "compressor.indexer.scorer.weights_proj"
                                                          : "indexer.weights_proj"),
                  indexer.heads, layer.model().hidden, {}, Precision::kPlain);
}

void AddSparseAttention(TableWriter& layer) {
  const AttentionBlock& block = layer.layer().attention;
  const auto& kind = std::get<SparseAttention>(block.kind);
  const int64_t hidden = layer.model().hidden;
  layer.AddVector(Role::kAttentionNorm, {"attn_norm.weight", "input_layernorm.weight"}, {hidden});
  layer.AddMatrix(Role::kQueryDown, InAttention("wq_a", "q_a_proj"), kind.query_rank, hidden);
  layer.AddVector(Role::kQueryNorm, InAttention("q_norm", "q_a_norm"), {kind.query_rank});
  layer.AddMatrix(Role::kQuery, InAttention("wq_b", "q_b_proj"), block.heads * block.head_dim,
                  kind.query_rank, {Axis::kQueryHeads, false, block.head_dim});
  layer.AddMatrix(Role::kKey, InAttention("wkv", "kv_proj"), block.head_dim, hidden);
  layer.AddVector(Role::kKeyNorm, InAttention("kv_norm", "kv_norm"), {block.head_dim});
  // transformers renames this one too when it restores DeepSeek's names.
  layer.AddSpelling("attn.norm.weight", {block.head_dim});
  layer.AddVector(Role::kSinks, {"attn.attn_sink", "self_attn.sinks"}, {block.heads},
                  {Axis::kQueryHeads}, Precision::kF32);

  const int64_t inputs = block.group() * block.head_dim;
  const int64_t outputs = block.kv_heads * kind.output_rank;
  for (int64_t g = 0; g < block.kv_heads; ++g) {
    layer
        .AddMatrix(Role::kGroupOutput, {}, kind.output_rank, inputs,
                   {Axis::kQueryHeads, true, block.head_dim, g * block.group()})
        .index = g;
    for (const std::string& name : InAttention("wo_a", "o_a_proj")) {
      layer.AddSpelling(name, {outputs, inputs}, g * kind.output_rank);
    }
    layer.AddSpelling(fmt::format("attn.wo_a.slice.{}.weight", g), {kind.output_rank, inputs});
  }
  layer.AddMatrix(Role::kOutput, InAttention("wo_b", "o_b_proj"), hidden, outputs,
                  {Axis::kKvHeads, true, kind.output_rank});

  if (kind.has_compressor) {
    AddCompressor(layer, kind, block.head_dim,
                  {Role::kCompressorValue, Role::kCompressorGate, Role::kCompressorBias,
                   Role::kCompressorNorm},
                  "compressor", "compressor");
  }
  if (kind.indexer) AddIndexing(layer, kind);
}

void AddEngram(TableWriter& layer, int64_t table_rows) {
  const Engram& engram = *layer.model().engram;
  const int64_t hc_mult = layer.model().hyper_connections->hc_mult;
  const int64_t hidden = layer.model().hidden;
  layer.AddMatrix(Role::kEngramTable, {"engram.embed.weight"}, table_rows, engram.head_dim)
      .holding = Holding::kOnDisk;
  layer.AddMatrix(Role::kEngramProjection, {"engram.wkv.weight", "engram.kv_proj.weight"},
                  (hc_mult + 1) * hidden, engram.rows_per_token() * engram.head_dim);
  layer.AddVector(Role::kEngramQueryWeight, {"engram.q_weight"}, {hc_mult, hidden});
  layer.AddVector(Role::kEngramKeyWeight, {"engram.k_weight"}, {hc_mult, hidden});
}

}  // namespace

void AddSparseLayer(TableWriter& layer) {
  const ExpertNames names = {
      .routers = {"ffn.gate.weight", "mlp.gate.weight"},
      .biases = {"ffn.gate.bias", "mlp.gate.e_score_correction_bias"},
      .tables = {"ffn.gate.tid2eid", "mlp.gate.tid2eid"},
      .separate = {{"ffn.experts.", ExpertNames::kNumbered}},
      .stacked = {{"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}},
      .shared = {{"ffn.shared_experts.", ExpertNames::kNumbered}, {"mlp.shared_experts."}}};
  AddHcWeights(layer, kForAttention, Precision::kF32);
  AddSparseAttention(layer);
  AddHcWeights(layer, kForExperts, Precision::kF32);
  layer.AddNorm(Role::kExpertsNorm, {"ffn_norm.weight", "post_attention_layernorm.weight"},
                layer.model().hidden);
  layer.AddExperts(names);
}

ModelDescription WithSparseTensors(ModelDescription model) {
  TableWriter top(model);
  top.AddEmbedding({"embed.weight", "embed_tokens.weight"});
  top.AddNorm(Role::kFinalNorm, {"norm.weight"}, model.hidden);
  top.AddHead({"head.weight", "lm_head.weight"});
  if (!model.hyper_connections->lagged) AddHcWeights(top, kForHead, Precision::kF32);
  for (int64_t i = 0; i < std::ssize(model.layers); ++i) {
    TableWriter layer(model, i, fmt::format("layers.{}.", i));
    for (size_t t = 0; model.engram && t < model.engram->layers.size(); ++t) {
      if (model.engram->layers[t] != i) continue;
      model.engram->tables.push_back(model.tensors.size());
      AddEngram(layer, model.engram->hashing[t].rows());
    }
    AddSparseLayer(layer);
  }
  return model;
}

}  // namespace ringlet::model
