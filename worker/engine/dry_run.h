#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/step.h"
#include "model/layers/buffer.h"

// Runs the real engine with no weights and no arithmetic, to count what it would ask of a device.
namespace ringlet::worker {

// One rank's, in one step. Routing is taken to be uniform.
struct StepCounts {
  struct Operation {
    double flops = 0;
    double bytes = 0;         // Of memory: weights and activations, each once.
    double decode_bytes = 0;  // Of the KV cache and small weights, which a prompt's rows share.
    bool is_gemm = false;
    std::string_view name;  // Of the operation that it is, or is a part of.
  };

  std::vector<Operation> operations;
  double sent_bytes = 0;        // To other ranks, while the device waits...
  double overlapped_bytes = 0;  // ...and while it computes.

  double flops() const;
};

// The steps' runs have tokens, and need no pages. A drafter is left out.
std::vector<StepCounts> DryRun(const model::ModelDescription& model, const model::Shard& shard,
                               model::EngineConfig engine, Rank rank, int ranks,
                               std::span<const Step> steps);

}  // namespace ringlet::worker
