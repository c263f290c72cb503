#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/config.h"
#include "model/layers/draft_model.h"
#include "model/layers/engram.h"
#include "model/layers/experts.h"
#include "model/layers/grouped_query_attention.h"
#include "model/layers/hyper_connections.h"
#include "model/layers/latent_attention.h"
#include "model/layers/sparse_attention.h"
#include "model/tensor_spec.h"

namespace ringlet::model {

struct AttentionBlock {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  float scale = 1;
  // A new kind does not compile until it has traits, buffers and a worker::MakeSublayer.
  std::variant<GroupedQueryAttention, LatentAttention, SparseAttention> kind;

  int64_t group() const { return heads / kv_heads; }
  AttentionTraits traits() const {
    return std::visit([](const auto& attention) { return attention.traits(); }, kind);
  }
};

struct Layer {
  AttentionBlock attention;
  ExpertsBlock experts;
};

// A model as data. It knows nothing of ranks.
struct ModelDescription {
  std::string family;
  int64_t hidden = 0;
  int64_t vocabulary = 0;
  int64_t max_positions = 0;
  float norm_epsilon = 0;
  float embedding_scale = 1;
  float residual_scale = 1;  // On each sublayer's output.
  float logit_scale = 1;
  bool tied_head = false;  // The embedding is also the LM head.
  // It was trained with the inputs of its quantised GEMMs rounded to FP8.
  bool fp8_activations = false;
  Rotary rotary;
  std::optional<HyperConnections> hyper_connections;
  std::optional<Engram> engram;
  std::optional<DraftModel> drafter;  // Only if it was asked for.
  std::vector<Layer> layers;          // Those of a drafter come last.
  std::vector<TensorSpec> tensors;

  // The layers that a token passes through.
  int64_t depth() const { return drafter ? drafter->first_layer : std::ssize(layers); }
  // Set if a sequence has state in its slot: the most tokens that a run can roll back.
  std::optional<int64_t> max_rollback() const;
};

// Throws InputError for an unknown family, a missing dimension or a feature that we do not have.
// Formats are those that the config announces; a Checkpoint corrects them.
ModelDescription Describe(const Config& config, bool with_drafter = false);

}  // namespace ringlet::model
