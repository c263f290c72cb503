#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "worker/engine/model_runner.h"

namespace ringlet::worker {

// What a device can do at best.
struct Roofline {
  double bytes_per_second = 0;
  double flops = 0;
  // Of a prompt's GEMMs, which may have a faster instruction.
  double dense_flops = 0;
  double expert_flops = 0;
};

struct StepProfile {
  // All the calls of one operation.
  struct Operation {
    std::string_view name;
    int64_t calls = 0;
    double seconds = 0;
    double least_seconds = 0;  // By the roofline. Zero for one whose work is not counted.
  };

  double seconds = 0;
  std::vector<Operation> operations;
};

// Times the steps of rank 0 of a ring, alone, with random weights. So it leaves out the links and
// the disk. Every layer runs, but they take turns with the weights of a few.
class ShardProfiler {
 public:
  // The KV cache must have whole sequences for all slots.
  ShardProfiler(kernels::Backend& backend, const model::ModelDescription& model,
                const model::Shard& shard, model::EngineConfig engine, int ranks,
                int64_t distinct_layers);

  const ShardWeights& weights() const { return weights_; }

  // As many rows as there are slots, or fewer, are a decode of that many sequences, from a CUDA
  // graph. More are a chunk from the middle of a prompt. Each sequence has `context` tokens before.
  StepProfile Profile(int64_t rows, int64_t context, const Roofline& roofline);

 private:
  Step StepOf(int64_t rows, int64_t context) const;
  void Forget();
  double TimeStep(const Step& step);
  void FillIndexKeys(const kernels::CompressedKv& keys);
  std::vector<StepProfile::Operation> TimeOperations(const Step& step);

  kernels::Backend& backend_;
  const model::Shard& shard_;
  model::EngineConfig engine_;
  ShardWeights weights_;
  std::unique_ptr<Collective> collective_;
  std::optional<ModelRunner> runner_;  // Made late, to leave room for trials of the kernels.
  std::set<std::byte*> filled_;
  std::span<uint64_t> stamps_;
};

}  // namespace ringlet::worker
