#pragma once

#include "model/families/tensor_table.h"

// What Qwen3.5 and its successors have in common.
namespace ringlet::model {

// Gated delta rule and gated attention, with experts or a dense MLP, and no tensors yet.
ModelDescription ReadQwenDecoder(const Config& config, bool has_experts);

void AddQwenAttention(TableWriter& layer);

ExpertNames QwenExpertNames();

}  // namespace ringlet::model
