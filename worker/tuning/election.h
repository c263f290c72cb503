#pragma once

#include "kernels/check/tuner.h"
#include "worker/collective/collective.h"
#include "worker/tuning/verdict_file.h"

namespace ringlet::worker {

// One rank's part in choosing the ring's kernels.
class Election {
 public:
  // Tries the candidates that `file` has no verdict on, and warns of each that has failed. Throws
  // Error if one has faulted the device, which the file then remembers.
  Election(kernels::Tuning tuning, const VerdictFile& file, kernels::Backend& backend);

  // All ranks call it together. They exchange their verdicts, and so give their back ends the same
  // choice.
  kernels::KernelChoice Hold(Collective& collective) const;

  const kernels::Verdicts& verdicts() const { return verdicts_; }

 private:
  kernels::Backend& backend_;
  kernels::KernelWishes wishes_;
  kernels::Verdicts verdicts_;
  DeviceSpan<int64_t> ballots_;  // For the most ranks.
};

}  // namespace ringlet::worker
