#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/clock.h"
#include "kernels/check/workload.h"

// Checks each candidate against the general kernel on one rank's workload, and times it.
namespace ringlet::kernels {

struct Verdict {
  enum class State { kUntried, kSound, kFailed };

  State state = State::kUntried;
  double seconds = 0;   // For a token. Zero if it was forced, and so not timed.
  std::string why;      // If it failed, or could not be tried. Worded to follow a colon.
  int64_t version = 0;  // As in Readiness.
};

using Verdicts = PerSlot<PerCandidate<Verdict>>;

struct Tuning {
  // Each trial gets a new one, which may round.
  std::function<std::unique_ptr<Backend>()> make_backend;
  const Workload& workload;
  KernelWishes wishes;
  // What has not been checked by then stays untried, unless it is wished for.
  TimePoint deadline = TimePoint::max();
  // Called often. It may throw.
  std::function<void()> pulse = [] {};
  // Called before and after each trial, with verdicts that should outlast the process.
  std::function<void(const Verdicts&)> record = [](const Verdicts&) {};
};

// Fills in the verdicts that are missing. A candidate that faults the device leaves that unusable:
// then it is marked as failed, and the Error is passed on.
void Tune(const Tuning& tuning, Verdicts& verdicts);

// For each slot, the candidate that is wished for or else the fastest over all the ranks, if every
// rank has found it sound. Otherwise the general kernel.
KernelChoice Elect(std::span<const Verdicts> of_ranks, const KernelWishes& wishes,
                   int multiprocessors);

}  // namespace ringlet::kernels
