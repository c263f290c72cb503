#include "worker/tuning/election.h"

#include <cmath>

#include "core/log.h"

namespace ringlet::worker {
namespace {

using kernels::KernelCandidate;
using kernels::KernelSlot;
using kernels::Verdict;

// Calls visit(slot, candidate) for all of them, in one order.
void ForEachVerdict(FunctionRef<void(KernelSlot, KernelCandidate)> visit) {
  for (const KernelSlot slot : kernels::kKernelSlots) {
    for (const KernelCandidate candidate : kernels::kKernelCandidates) visit(slot, candidate);
  }
}

// The rank's multiprocessors, and then each verdict's state, picoseconds and version.
constexpr int64_t kBallotSize =
    1 + 3 * kernels::kKernelSlots.size() * kernels::kKernelCandidates.size();

}  // namespace

Election::Election(kernels::Tuning tuning, const VerdictFile& file, kernels::Backend& backend)
    : backend_(backend),
      wishes_(tuning.wishes),
      verdicts_(file.Read()),
      ballots_(backend.Allocate<int64_t>(kMaxRanks * kBallotSize)) {
  // A library may have gone, or changed, since its verdict.
  Verdict& cublas = verdicts_[KernelSlot::kDensePrefill][KernelCandidate::kCublas];
  if (cublas.state == Verdict::State::kSound &&
      backend.ReadinessOf(KernelSlot::kDensePrefill, KernelCandidate::kCublas).version !=
          cublas.version)
    cublas = {};
  tuning.record = [&](const kernels::Verdicts& so_far) { file.Write(so_far); };
  try {
    Tune(tuning, verdicts_);
  } catch (...) {
    file.Write(verdicts_);
    throw;
  }
  file.Write(verdicts_);
  ForEachVerdict([&](KernelSlot slot, KernelCandidate candidate) {
    const Verdict& verdict = verdicts_[slot][candidate];
    if (verdict.state == Verdict::State::kFailed) {
      LogWarning(
          "The {} kernel for {} is passed over ({}). Please report this, with the receipt of "
          "`ringlet qualify`. To try it again, delete {}.",
          NameOf(candidate), NameOf(slot), verdict.why, file.path().string());
    } else if (!verdict.why.empty()) {
      WriteLog(wishes_[slot] == candidate ? LogLevel::kWarning : LogLevel::kInfo,
               fmt::format("The {} kernel for {} is not used ({}).", NameOf(candidate),
                           NameOf(slot), verdict.why));
    }
  });
}

kernels::KernelChoice Election::Hold(Collective& collective) const {
  std::vector<int64_t> ballots(collective.ranks() * kBallotSize);
  int64_t* own = &ballots[Index(collective.rank()) * kBallotSize];
  *own++ = backend_.multiprocessors();
  ForEachVerdict([&](KernelSlot slot, KernelCandidate candidate) {
    const Verdict& verdict = verdicts_[slot][candidate];
    *own++ = static_cast<int64_t>(verdict.state);
    *own++ = std::llround(verdict.seconds * 1e12);
    // A library repeats its bits only on the same number of multiprocessors.
    *own++ =
        verdict.version == 0 ? 0 : verdict.version % (1LL << 40) << 16 | backend_.multiprocessors();
  });
  const DeviceSpan<int64_t> shared = backend_.Upload(ballots_, ballots);
  collective.AllReduce(shared);
  backend_.Download(ballots.data(), shared);
  backend_.Synchronize();

  std::vector<kernels::Verdicts> of_ranks(collective.ranks());
  int64_t multiprocessors = INT32_MAX;
  const int64_t* next = ballots.data();
  for (kernels::Verdicts& verdicts : of_ranks) {
    multiprocessors = std::min(multiprocessors, *next++);
    ForEachVerdict([&](KernelSlot slot, KernelCandidate candidate) {
      verdicts[slot][candidate] = {static_cast<Verdict::State>(next[0]),
                                   static_cast<double>(next[1]) / 1e12, "", next[2]};
      next += 3;
    });
  }
  const kernels::KernelChoice choice = Elect(of_ranks, wishes_, static_cast<int>(multiprocessors));
  backend_.Use(choice);
  return choice;
}

}  // namespace ringlet::worker
