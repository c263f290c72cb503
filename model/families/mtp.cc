// Multi-token prediction: one more layer, which guesses the token after next. Of several, only the
// first is used.
#include <ranges>

#include "core/error.h"
#include "model/families/families.h"
#include "model/families/latent_decoder.h"
#include "model/families/qwen_decoder.h"
#include "model/families/sparse_decoder.h"

namespace ringlet::model {
namespace {

// The model's last feed-forward block, after its last attention that has a KV cache.
Layer LikeLastLayer(const Config& config, const ModelDescription& model) {
  for (const Layer& each : std::views::reverse(model.layers)) {
    if (each.attention.traits().recurrent) continue;
    Layer layer{each.attention, model.layers.back().experts};
    if (auto* latent = std::get_if<LatentAttention>(&layer.attention.kind);
        latent && latent->indexer)
      latent->indexer->shared = false;
    return layer;
  }
  config.Refuse("layer_types", "has no layer of full attention, which MTP needs. Correct it.");
}

struct MtpNames {
  std::string embedding_norm, hidden_norm;
  std::string projection;            // Of the two joined or, with the next, of each stream.
  std::string embedding_projection;  // Only if it reads the streams.
  Precision precision = Precision::kPlain;
};

// Adds the layer, and the tensors that make its input. Returns the layer's number.
int64_t BeginMtp(ModelDescription& model, const Layer& layer, const std::string& prefix,
                 const MtpNames& names) {
  const int64_t number = model.depth();
  const bool streams = !names.embedding_projection.empty();
  model.drafter = {.method = Speculation::Method::kMtp,
                   .first_layer = number,
                   .block = kMaxDrafts,
                   .plain_residual = !streams};
  model.layers.push_back(layer);
  TableWriter writer(model, number, prefix);
  const int64_t hidden = model.hidden;
  writer.AddNorm(Role::kDraftEmbeddingNorm, {names.embedding_norm + ".weight"}, hidden);
  writer.AddNorm(Role::kDraftContextNorm, {names.hidden_norm + ".weight"},
                 model.gated_streams ? model.streams() * hidden : hidden);
  writer.AddMatrix(Role::kDraftContext, {names.projection + ".weight"}, hidden,
                   streams ? hidden : 2 * hidden, {}, names.precision);
  if (streams) {
    writer.AddMatrix(Role::kDraftEmbedding, {names.embedding_projection + ".weight"}, hidden,
                     hidden, {}, names.precision);
  }
  return number;
}

}  // namespace

void AddLatentMtp(const Config& config, ModelDescription& model) {
  const std::string prefix = fmt::format("{}layers.{}.", model.root, model.depth());
  const int64_t number =
      BeginMtp(model, LikeLastLayer(config, model), prefix, {"enorm", "hnorm", "eh_proj"});
  TableWriter layer(model, number, prefix);
  AddDecoderLayer(layer, DeepseekExpertNames(), AddLatentOrKda);
  layer.AddNorm(Role::kFinalNorm, {"shared_head.norm.weight"}, model.hidden);
}

void AddQwenMtp(const Config& config, ModelDescription& model) {
  const bool streams = model.gated_streams.has_value();
  const int64_t number = BeginMtp(model, LikeLastLayer(config, model), "mtp.",
                                  {"pre_fc_norm_embedding", "pre_fc_norm_hidden",
                                   streams ? "fc_hidden" : "fc", streams ? "fc_embedding" : ""});
  TableWriter layer(model, number, "mtp.layers.0.");
  AddDecoderLayer(layer, QwenExpertNames(), AddQwenAttention);
  TableWriter end(model, number, "mtp.");
  AddLastReading(end);
}

void AddDeepseekV4Mtp(const Config& config, ModelDescription& model) {
  if (config.Has("dspark_block_size")) {
    config.Refuse("dspark_block_size",
                  "says that this release has a DSpark drafter in place of MTP, which Ringlet runs "
                  "only for V4.1. Give --speculative-config the method ngram.");
  }
  const int64_t number = BeginMtp(model, WindowLayerLike(config, model.layers.front()), "mtp.0.",
                                  {"enorm", "hnorm", "h_proj", "e_proj", Precision::kLinear});
  TableWriter layer(model, number, "mtp.0.");
  AddSparseLayer(layer);
  AddHcWeights(layer, kForHead, Precision::kF32);
  layer.AddNorm(Role::kFinalNorm, {"norm.weight"}, model.hidden);
}

}  // namespace ringlet::model
