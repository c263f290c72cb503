#pragma once

#include <functional>
#include <vector>

#include "kernels/check/rig.h"
#include "kernels/check/workload.h"

namespace ringlet::kernels {

// One operation of a Workload, with operands for some number of rows.
struct Trial {
  using Rows = std::vector<Floats>;

  // These two only enqueue. The first clears the outputs and then makes the inputs, with a kernel.
  std::function<void()> prepare;
  std::function<void(int64_t copy)> run;
  // Of a long output, only the first and the last rows.
  std::function<Rows()> read;

  int64_t copies = 1;
  double weight = 1;   // Its calls for each token.
  bool exact = false;  // Its results are ids.
  bool decodes = true;
};

// Allocates a trial's operands on a back end.
using TrialMaker = std::function<Trial(Backend&)>;

// Of the longest trial: enough to fill the GPU, and not a whole number of tiles.
constexpr int64_t PromptRows(int64_t multiprocessors) { return 88 * multiprocessors + 3; }

// They refer to the workload.
std::vector<TrialMaker> TrialsOf(const Workload& workload, KernelSlot slot, int multiprocessors);

// How far results are from those expected, as a share of what rounding to BF16 allows.
double TrialError(const Trial& trial, const Trial::Rows& got, const Trial::Rows& expected);

}  // namespace ringlet::kernels
