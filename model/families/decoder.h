#pragma once

#include "model/description.h"

// The keys that families have in common.
namespace ringlet::model {

// Far beyond any model, and low enough that byte counts cannot overflow.
inline constexpr int64_t kMaxHidden = 1 << 17;
inline constexpr int64_t kMaxHeads = 512;
inline constexpr int64_t kMaxHeadDim = 1024;
inline constexpr int64_t kMaxChannels = 1 << 20;
inline constexpr int64_t kMaxPositions = 1 << 30;
inline constexpr int64_t kMaxRowsRead = 1 << 16;  // In a sliding window or an indexer's top-k.

// For a key that, if present, must have the one value that we implement.
void RequireText(const Config& config, std::string_view key, std::string_view value);
void RequireFlag(const Config& config, std::string_view key, bool value);

// Refuses an odd count, which `key` gave.
int64_t RequirePairs(const Config& config, std::string_view key, int64_t channels);

// A list with one of `known` for each layer.
std::vector<std::string> ReadLayerTypes(const Config& config, std::string_view key,
                                        Config::Keys known);

// Gives `linear` to the layers that `layer_types` or `full_attention_interval` says have it.
void ReadLinearLayers(const Config& config, const AttentionBlock& linear, ModelDescription& model);

// An indexer's top-k, from `key`, which counts tokens.
int64_t ReadTopPools(const Config& config, std::string_view key, int64_t pool);

// Refuses more channels that turn than the index head has, whose width `key` gives.
Rotary RequireWithinIndexHead(const Config& config, std::string_view key, Rotary rotary);

HyperConnections ReadHyperConnections(const Config& config);

AttentionBlock ReadAttention(const Config& config,
                             GroupedQueryAttention::Norm norm = GroupedQueryAttention::Norm::kNone);

// A dense MLP of `intermediate_size`.
ExpertsBlock ReadDenseMlp(const Config& config);

// `width_key` names the channels of one expert.
ExpertsBlock ReadExperts(const Config& config, std::string_view width_key,
                         kernels::Router::Score score);
// With DeepSeek's shared expert, bias and scale.
ExpertsBlock ReadDeepseekExperts(const Config& config, kernels::Router::Score score);

// A model whose layers all equal `layer`, with no RoPE and no tensors yet.
ModelDescription ReadBackbone(const Config& config, const Layer& layer);

// The same for full attention, with RoPE on whole heads or on their first `rope_dim` channels.
ModelDescription ReadDecoder(const Config& config, const Layer& layer, int64_t rope_dim = 0);

}  // namespace ringlet::model
