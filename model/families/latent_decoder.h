#pragma once

#include "model/families/tensor_table.h"

// What DeepSeek-V3 and the families that follow it have in common.
namespace ringlet::model {

// MLA with RoPE, or with `rotates` false, with those channels as they are.
AttentionBlock ReadLatentAttention(const Config& config, bool rotates = true);

// Behind a sigmoid router, with DeepSeek's groups.
ExpertsBlock ReadGroupedExperts(const Config& config);

// Gives the leading layers a dense MLP, with the experts' activation.
void ReadDenseLayers(const Config& config, ModelDescription& model);

// DeepSeek Sparse Attention, for each layer with MLA that `indexer_types` gives its own.
void ReadIndexers(const Config& config, int64_t pool, kernels::RowRecipe::Pairs pairs,
                  ModelDescription& model);

// Kimi Delta Attention, from `linear_attn_config`.
AttentionBlock ReadKda(const Config& config);

// For MLA or KDA.
void AddLatentOrKda(TableWriter& layer);

ExpertNames DeepseekExpertNames();

}  // namespace ringlet::model
