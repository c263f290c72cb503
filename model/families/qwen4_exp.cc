// Qwen3.8-Flash-Next: Qwen3.5, with gated streams, an indexer and an n-gram table.
#include <algorithm>

#include "core/error.h"
#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/qwen_decoder.h"

namespace ringlet::model {
namespace {

PooledIndexer ReadQwenIndexer(const Config& config, const Rotary& rotary) {
  config.Size({"indexer_kv_heads"}, 1, 1);
  const int64_t pool = config.Size({"indexer_compress_ratio"}, kPageTokens);
  return {.heads = config.Size({"indexer_n_heads"}, kMaxHeads),
          .head_dim = config.Size({"indexer_head_dim"}, kMaxHeadDim),
          .pool = pool,
          .top_k = ReadTopPools(config, "indexer_budget", pool),
          .keys = PooledIndexer::Keys::kMeanNormed,
          .rotary = RequireWithinIndexHead(config, "indexer_head_dim", rotary)};
}

// A checkpoint's own multipliers replace these.
Engram ReadNgramTables(const Config& config, const ModelDescription& model) {
  const int64_t ngram = config.Size({"ngram_size"}, kMaxNgram);
  if (ngram < 2) config.Refuse("ngram_size", "should be at least 2. Correct it.");
  const std::vector<int64_t> ends = config.Integers("eos_token_id");
  if (ends.empty() || ends.front() < 0 || ends.front() >= model.vocabulary)
    config.Refuse("eos_token_id", "should be a token, which the n-gram table needs. Correct it.");
  Engram engram{
      .pad_token = static_cast<int32_t>(ends.front()),
      .pad_restarts = true,
      .filter_taps = config.Size({"ple_conv_kernel_size"}, kernels::ShortConv::kMostTaps)};
  for (const int64_t number : config.Integers("ple_layer_ids")) {
    const int64_t least = engram.layers.empty() ? 1 : engram.layers.back() + 2;
    if (number < least || number > model.depth() || engram.layers.size() == 64 ||
        !model.layers[number - 1].attention.traits().recurrent) {
      config.Refuse("ple_layer_ids",
                    "should be linear-attention layers, in order and counted from 1. Correct it.");
    }
    engram.layers.push_back(number - 1);
  }
  engram.hashing =
      DeriveEngramHashing(engram.layers, config.Size({"ngram_vocab_size_base"}, INT32_MAX),
                          config.Size({"heads_per_ngram"}, 64), ngram, model.vocabulary);
  const int64_t width = config.Size({"ple_embed_dim"}, kMaxHidden, model.hidden);
  engram.head_dim = width / engram.rows_per_token();
  if (width % engram.rows_per_token() != 0 || engram.head_dim > quant::kMaxRowWidth)
    config.Refuse("ple_embed_dim", "does not divide into the n-grams' heads. Correct it.");
  return engram;
}

void AddNgramTable(const Config& config, ModelDescription& model, size_t table) {
  Engram& engram = *model.engram;
  TableWriter layer(model, engram.layers[table],
                    fmt::format("{}layers.{}.ple.", model.root, engram.layers[table]));
  const int64_t rows = RoundUp(engram.hashing[table].rows(),
                               config.Size({"make_ngram_vocab_size_divisible_by"}, 1 << 20));
  const int64_t each = DivideUp(rows, config.Size({"split_ngram_parts"}, 512));
  engram.tables.push_back(model.tensors.size());
  for (int64_t part = 0; part * each < rows; ++part) {
    TensorSpec& spec = layer.AddMatrix(
        Role::kEngramTable, {fmt::format("ple_embedding.ngram_embedding.shard_{}.weight", part)},
        std::min(each, rows - part * each), engram.head_dim, {}, Precision::kPlain);
    spec.holding = Holding::kOnDisk;
    spec.index = part;
  }
  const auto add_constants = [&](Role role, const char* name, int64_t count) {
    layer.AddVector(role, {std::string("ple_embedding.") + name}, {count}).holding =
        Holding::kConstants;
  };
  const int64_t ngram = std::ssize(engram.hashing[table].multipliers);
  add_constants(Role::kEngramMultipliers, "layer_multipliers", ngram);
  add_constants(Role::kEngramPrimes, "ngram_heads_vocab_sizes", engram.rows_per_token());
  add_constants(Role::kEngramOffsets, "ngram_heads_offsets", engram.rows_per_token());

  const int64_t inputs = engram.rows_per_token() * engram.head_dim;
  const int64_t streams = model.streams() * model.hidden;
  layer.AddMatrix(Role::kEngramProjection, {"key_proj.weight"}, streams, inputs, {},
                  Precision::kPlain);
  layer.AddMatrix(Role::kEngramValue, {"value_proj.weight"}, model.hidden, inputs, {},
                  Precision::kPlain);
  layer.AddNorm(Role::kEngramQueryWeight, {"norm_query.weight"}, streams);
  layer.AddNorm(Role::kEngramKeyWeight, {"norm_key.weight"}, streams);
  layer.AddNorm(Role::kEngramFilterNorm, {"norm_conv.weight"}, streams);
  layer.AddVector(Role::kEngramFilter, {"conv1d.weight"}, {streams, 1, engram.filter_taps});
}

}  // namespace

ModelDescription DescribeQwen4Exp(const Config& config) {
  ModelDescription model = ReadQwenDecoder(config, /*has_experts=*/true);
  model.gated_streams = {.count = config.Size({"hc_count"}, kMaxHcMult),
                         .rank = config.Size({"hc_lowrank"}, kMaxHidden)};
  const PooledIndexer indexer = ReadQwenIndexer(config, model.rotary);
  for (Layer& layer : model.layers) {
    if (auto* attention = std::get_if<GroupedQueryAttention>(&layer.attention.kind))
      attention->indexer = indexer;
  }
  model = WithTensors(std::move(model), QwenExpertNames(), AddQwenAttention);
  if (config.Integers("ple_layer_ids").empty()) return model;
  model.engram = ReadNgramTables(config, model);
  for (size_t table = 0; table < model.engram->layers.size(); ++table)
    AddNgramTable(config, model, table);
  return model;
}

}  // namespace ringlet::model
