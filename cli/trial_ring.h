#pragma once

#include <cstdint>
#include <vector>

#include "cli/client.h"
#include "cli/cluster.h"

namespace ringlet::cli {

// A synthetic model on workers of this machine, for `ringlet qualify` to question.
class TrialRing {
 public:
  struct Options {
    DeviceType device = DeviceType::kCpu;
    int workers = 1;
    bool nccl = false;  // Otherwise the ring, over shared memory.
    coordinator::PlanOptions plan;
    int prompt_tokens = 40;
    int sampled_tokens = 6;  // Enough for a CUDA graph to be captured and replayed.
  };

  // Returns once it serves. `model` must outlive it.
  TrialRing(const coordinator::ServedModel& model, const Options& options);

  // The prompt of that number, with its scores, and the sampled tokens. Any thread may ask.
  v1::GenerateResponse Ask(uint64_t number) const;
  // The log-probability of each token but the first.
  std::vector<float> Score(const std::vector<int32_t>& tokens) const;

 private:
  int prompt_tokens_;
  int sampled_tokens_;
  int64_t vocabulary_;
  Cluster cluster_;
};

// The prompt's, and then the sampled ones.
std::vector<int32_t> TokensOf(const v1::GenerateResponse& answer);

// Of the log-probabilities, against those `expected` for TokensOf(answer): the worse of the
// prompt's and the sampled tokens'.
double MedianError(const v1::GenerateResponse& answer, const std::vector<float>& expected);

}  // namespace ringlet::cli
