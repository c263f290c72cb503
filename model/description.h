#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/config.h"
#include "model/layers/delta_attention.h"
#include "model/layers/draft_model.h"
#include "model/layers/engram.h"
#include "model/layers/experts.h"
#include "model/layers/grouped_query_attention.h"
#include "model/layers/hyper_connections.h"
#include "model/layers/latent_attention.h"
#include "model/layers/residuals.h"
#include "model/layers/sparse_attention.h"
#include "model/tensor_spec.h"

namespace ringlet::model {

struct AttentionBlock {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  float scale = 1;
  // A new kind does not compile until it has traits, buffers and a worker::MakeSublayer.
  std::variant<GroupedQueryAttention, LatentAttention, SparseAttention, DeltaAttention> kind;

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
  std::string root = "model.";  // Of the published names of the layers.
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
  bool zero_centred_norms = false;  // They scale by 1 + weight.
  Rotary rotary;
  // At most one of these three. Otherwise the residual is a plain sum.
  std::optional<HyperConnections> hyper_connections;
  std::optional<GatedStreams> gated_streams;
  std::optional<DepthBlocks> depth_blocks;
  std::optional<Engram> engram;
  std::optional<DraftModel> drafter;  // Only if it was asked for.
  std::vector<Layer> layers;          // Those of a drafter come last.
  std::vector<TensorSpec> tensors;

  // The layers that a token passes through.
  int64_t depth() const { return drafter ? drafter->first_layer : std::ssize(layers); }
  // Set if a sequence has state in its slot: the most tokens that a run can roll back.
  std::optional<int64_t> MaxRollback(const EngineConfig& engine) const;
  // The copies of the hidden size in the model's own residual.
  int64_t streams() const {
    if (depth_blocks) return depth_blocks->EntriesOf(depth());
    return hyper_connections ? hyper_connections->hc_mult
           : gated_streams   ? gated_streams->count
                             : 1;
  }
  // Whatever the model's own is, a drafter's may be.
  bool HasPlainResidual(int64_t layer) const {
    return (drafter && layer >= depth() && drafter->plain_residual) ||
           !(hyper_connections || gated_streams || depth_blocks);
  }
  // A tensor's published name, and the one under which transformers may save it.
  std::array<std::string, 2> NamesFor(const std::string& published) const;
};

// Throws InputError for an unknown family, a missing dimension or a feature that we do not have.
// Formats are those that the config announces; a Checkpoint corrects them.
ModelDescription Describe(const Config& config, bool with_drafter = false);

// Whether the config announces a drafter that Ringlet has for its family.
bool ShipsDrafter(const Config& config);

}  // namespace ringlet::model
