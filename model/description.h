#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/ops/pool_use.h"
#include "kernels/ops/router.h"
#include "model/config.h"
#include "model/engram/hashing.h"
#include "model/tensor_spec.h"
#include "quant/row_format.h"

namespace ringlet::model {

struct Rotary {
  std::vector<float> frequencies;  // Radians per position, for each pair of channels.
  float scale = 1;                 // Multiplies the cosines and sines.

  int64_t channels() const { return 2 * std::ssize(frequencies); }
};

// Keys and values for each KV head. It turns by the model's own Rotary.
struct GroupedQueryAttention {
  enum class Norm { kNone, kEachHead, kAcrossHeads };

  bool qkv_bias = false;
  bool output_bias = false;
  Norm norm = Norm::kNone;  // RMSNorm on the queries and on the keys.
};

// DeepSeek-V3's: all heads read one cached latent and its rotated tail.
struct LatentAttention {
  int64_t query_rank = 0;  // 0: queries come straight from the input.
  int64_t latent = 0;
  int64_t value_dim = 0;
  Rotary rotary;
};

// DeepSeek-V4's: a window of recent rows, and entries that each stand for `ratio` tokens. A row is
// key and value for all heads. The block's KV heads are its output groups.
struct SparseAttention {
  struct Indexer {
    int64_t heads = 0;
    int64_t head_dim = 0;
    int64_t top_k = 0;
    // Keys come from a compressor of their own, and pass a Hadamard transform as the queries do.
    // Otherwise they are projected from the entries.
    bool own_compressor = false;
    kernels::PoolUse pool = kernels::PoolUse::kNone;
    int64_t pool_blocks = 0;
    int64_t pool_block_size = 1;
  };

  int64_t query_rank = 0;
  int64_t output_rank = 0;  // Of each group.
  int64_t window = 0;
  bool query_norm = false;
  bool round_output = false;
  // In a drafter: the rows of a block, which see one another and the window, and are not kept.
  int64_t draft_block = 0;
  Rotary rotary;

  int64_t ratio = 0;            // 0: the window alone.
  bool has_compressor = false;  // Otherwise it reads those of the last layer that does.
  bool overlap = false;         // An entry also pools the run of tokens before its own.
  bool position_bias = false;
  // Of the layer, or of the last that makes a selection. Without one, every entry is read.
  std::optional<Indexer> indexer;
  bool makes_selection = false;

  // As the model was trained.
  quant::RowFormat window_rows;
  quant::RowFormat compressed_rows;
  quant::RowFormat index_rows;

  int64_t pooled_tokens() const { return overlap ? 2 * ratio : ratio; }
  bool pools() const { return pooled_tokens() > 1 || position_bias; }
};

struct AttentionBlock {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  float scale = 1;
  std::variant<GroupedQueryAttention, LatentAttention, SparseAttention> kind;

  int64_t group() const { return heads / kv_heads; }
};

// SwiGLU experts behind a router. The defaults make a dense MLP.
struct ExpertsBlock {
  int64_t channels = 0;
  int64_t experts = 1;  // Routed ones.
  kernels::Router router;
  bool router_bias = false;  // Added to the scores for picking, but not for weighting.
  bool hashed = false;       // The token id picks the experts.
  int64_t shared_channels = 0;
  float limit = std::numeric_limits<float>::infinity();  // Clamps the inputs of SwiGLU.

  int64_t experts_in_all() const { return experts + (router.shared_expert ? 1 : 0); }
  int64_t ChannelsOf(int64_t expert) const { return expert < experts ? channels : shared_channels; }
};

struct Layer {
  AttentionBlock attention;
  ExpertsBlock experts;
};

// A residual of several streams, which each sublayer reads and mixes by weights of the token's own.
struct HyperConnections {
  int64_t hc_mult = 0;
  int64_t iterations = 0;  // Of Sinkhorn's.
  float epsilon = 0;
  bool lagged = false;  // A sublayer reads the streams by the weights of the one before it.

  int64_t coefficients() const { return hc_mult * (2 + hc_mult); }
};

inline constexpr int64_t kMaxNgram = 16;

// Tables addressed by hashes of the last few tokens, whose rows are added to the streams.
struct Engram {
  // For each table:
  std::vector<int64_t> layers;  // The one that it comes before.
  std::vector<EngramHashing> hashing;
  std::vector<size_t> tables;  // Its place among the model's tensors.

  int64_t head_dim = 0;
  int64_t mapped_vocabulary = 0;
  int32_t pad_token = 0;

  int64_t rows_per_token() const { return std::ssize(hashing.front().primes); }
};

// DSpark: a few more layers, which guess a block of tokens at once from the inputs of some others.
struct DraftModel {
  int64_t first_layer = 0;
  int64_t block = 0;
  int32_t noise_token = 0;    // Stands for the tokens that are yet to be guessed.
  std::vector<int64_t> taps;  // Those other layers.
  int64_t markov_rank = 0;    // Of the term by which each guess follows from the one before.
};

// A model as data. It knows nothing of ranks.
struct ModelDescription {
  std::string family;
  std::string variant;  // Empty unless the family has releases that share a config.
  int64_t hidden = 0;
  int64_t vocabulary = 0;
  int64_t max_positions = 0;
  float norm_epsilon = 0;
  float embedding_scale = 1;
  float residual_scale = 1;  // On each sublayer's output.
  float logit_scale = 1;
  bool tied_head = false;  // The embedding is also the head.
  Rotary rotary;
  std::optional<HyperConnections> hyper_connections;
  std::optional<Engram> engram;
  std::optional<DraftModel> drafter;  // Only if it was asked for.
  std::vector<Layer> layers;          // Those of a drafter come last.
  std::vector<TensorSpec> tensors;

  // The layers that a token passes through.
  int64_t depth() const { return drafter ? drafter->first_layer : std::ssize(layers); }
};

// Throws InputError for an unknown family, a missing dimension or a feature that we do not have.
// Formats are those that the config announces; a Checkpoint corrects them.
ModelDescription Describe(const Config& config, bool with_drafter = false);

// Sets the release: `variant`, or for "auto" the one that the name of the model's folder suggests.
// Throws InputError if the family has no such variant.
void ChooseVariant(ModelDescription& model, std::string_view variant,
                   const std::filesystem::path& folder);

}  // namespace ringlet::model
