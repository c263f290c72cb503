#pragma once

#include <cstdint>

#include "cli/client.h"
#include "cli/cluster.h"

namespace ringlet {

// A small model on workers of this machine, for `ringlet qualify` to question.
class TrialRing {
 public:
  // Returns once it serves. `model` must outlive it.
  TrialRing(const ServedModel& model, Device device, int workers, PlanOptions plan);

  // The prompt of that number, with its scores, and a few sampled tokens. Any thread may ask.
  v1::GenerateResponse Ask(uint64_t number) const;

 private:
  int64_t vocabulary_;
  Cluster cluster_;
};

}  // namespace ringlet
