// DSpark, DeepSeek-V4.1's draft model for speculative decoding.
#include <algorithm>

#include <fmt/core.h>

#include "core/speculation.h"
#include "model/families/decoder.h"
#include "model/families/families.h"
#include "model/families/sparse_decoder.h"

namespace ringlet::model {
namespace {

constexpr int64_t kMaxBlocks = 16;

DraftModel ReadDraftModel(const Config& config, const ModelDescription& model) {
  DraftModel drafter{.first_layer = std::ssize(model.layers),
                     .block = config.Size({"dspark_block_size"}, kMaxDrafts),
                     .taps = config.Integers("dspark_target_layer_ids"),
                     .markov_rank = config.Size({"dspark_markov_rank"}, kMaxHidden)};
  const double noise = config.Number("dspark_noise_token_id");
  if (!(noise >= 0 && noise < static_cast<double>(model.vocabulary))) {
    config.Refuse("dspark_noise_token_id", "is not in the vocabulary. Correct it.");
  }
  drafter.noise_token = static_cast<int32_t>(noise);
  const std::vector<int64_t>& taps = drafter.taps;
  if (taps.empty() || std::ranges::adjacent_find(taps, std::greater_equal()) != taps.end() ||
      taps.front() < 0 || taps.back() >= drafter.first_layer) {
    config.Refuse("dspark_target_layer_ids",
                  "should be layers of the model, in order. Correct it.");
  }
  return drafter;
}

Layer ReadBlock(const Config& config, const Layer& like, int64_t block) {
  Layer layer = WindowLayerLike(config, like);
  std::get<SparseAttention>(layer.attention.kind).draft_block = block;
  ExpertsBlock& experts = layer.experts;
  experts.experts = config.Size({"dspark_n_routed_experts"}, kernels::kMaxExperts);
  experts.router.top_k = config.Size({"dspark_num_experts_per_tok"}, experts.experts);
  return layer;
}

}  // namespace

void AddDspark(const Config& config, ModelDescription& model) {
  const DraftModel& drafter = model.drafter.emplace(ReadDraftModel(config, model));
  const int64_t blocks = config.Size({"num_nextn_predict_layers"}, kMaxBlocks);
  model.layers.resize(drafter.first_layer + blocks,
                      ReadBlock(config, model.layers.front(), drafter.block));
  const auto prefix = [](int64_t block) { return fmt::format("mtp.{}.", block); };
  for (int64_t block = 0; block < blocks; ++block) {
    TableWriter layer(model, drafter.first_layer + block, prefix(block));
    AddSparseLayer(layer);
  }

  TableWriter first(model, drafter.first_layer, prefix(0));
  first.AddMatrix(Role::kDraftContext, {"main_proj.weight"}, model.hidden,
                  std::ssize(drafter.taps) * model.hidden);
  first.AddVector(Role::kDraftContextNorm, {"main_norm.weight"}, {model.hidden});
  TableWriter last(model, drafter.first_layer, prefix(blocks - 1));
  last.AddVector(Role::kFinalNorm, {"norm.weight"}, {model.hidden});
  const auto add_markov = [&](Role role, const char* name) {
    last.AddMatrix(role, {name}, model.vocabulary, drafter.markov_rank, {Split::Axis::kVocabulary},
                   Precision::kPlain);
  };
  add_markov(Role::kMarkovEmbedding, "markov_head.embed.weight");
  add_markov(Role::kMarkovHead, "markov_head.head.weight");
  last.AddVector(Role::kDraftConfidence, {"confidence_head.proj.weight"},
                 {1, model.hidden + drafter.markov_rank});
}

}  // namespace ringlet::model
