#include "kernels/check/tuner.h"

#include "core/units.h"
#include "kernels/check/trials.h"
#include "kernels/cuda/gpu.h"

namespace ringlet::kernels {
namespace {

using Outcome = Verdict::State;

// A later candidate must be this much faster, so that noise does not choose between equals.
constexpr double kLeastGain = 0.03;
// A timing goes on only while it is shorter than this.
constexpr double kEnoughSeconds = 0.02;
constexpr int64_t kMostTimedCalls = 16;
constexpr int kTimedRounds = 5;
constexpr int kCheckedRounds = 3;

// One trial's operands, on a back end of their own.
class Match {
 public:
  Match(const Tuning& tuning, const TrialMaker& make)
      : backend_(tuning.make_backend()), trial_(make(*backend_)) {
    const int64_t bytes = backend_->multiprocessors() * kMiB / 2;
    load_ = {backend_->AllocateBytes(2 * bytes), 2 * bytes};
    const TimePoint start = Clock::now();
    trial_.prepare();
    trial_.run(0);
    backend_->Synchronize();
    quick_ = SecondsSince(start) < kEnoughSeconds;
    expected_ = trial_.read();
  }

  // The worst of a few runs beside copies on the second queue, since some races show only when
  // memory is busy. A decode runs as it does when served: in a graph, once that has been captured.
  double WorstError(const KernelChoice& choice) {
    backend_->Use(choice);
    double worst = 0;
    for (int round = 0; round < (quick_ && trial_.decodes ? kCheckedRounds : 1); ++round) {
      const int64_t half = load_.size / 2;
      backend_->Fork([&] {
        for (int i = 0; i < 8; ++i) backend_->CopyBytes(load_.data + half, load_.data, half);
      });
      Run(0, [&] {
        trial_.prepare();
        trial_.run(0);
      });
      worst = std::max(worst, TrialError(trial_, trial_.read(), expected_));
    }
    return worst;
  }

  // For a token: the best of several rounds, each of which goes through the layers' weights.
  double Seconds(const KernelChoice& choice) {
    backend_->Use(choice);
    const int64_t calls = !quick_ ? 1 : trial_.decodes ? kMostTimedCalls : 2;
    double best = INFINITY;
    const TimePoint first = Clock::now();
    for (int round = 0; round < kTimedRounds && SecondsSince(first) < kEnoughSeconds; ++round) {
      const TimePoint start = Clock::now();
      Run(1, [&] {
        for (int64_t i = 1; i <= calls; ++i) trial_.run(i % trial_.copies);
      });
      best = std::min(best, SecondsSince(start));
    }
    return trial_.weight * best / static_cast<double>(calls);
  }

 private:
  void Run(uint64_t key, FunctionRef<void()> enqueue) {
    trial_.decodes ? backend_->RunGraph(key, enqueue) : enqueue();
    backend_->Synchronize();
  }

  std::unique_ptr<Backend> backend_;
  Trial trial_;
  DeviceSpan<std::byte> load_;
  bool quick_ = false;
  Trial::Rows expected_;
};

// Fills in one slot's verdicts.
class Contest {
 public:
  // `base` is the choice in the other slots.
  Contest(const Tuning& tuning, Backend& device, KernelSlot slot, const KernelChoice& base,
          Verdicts& all)
      : tuning_(tuning),
        device_(device),
        slot_(slot),
        base_(base),
        all_(all),
        wish_(tuning.wishes[slot]) {}

  void Run() {
    for (const KernelCandidate candidate : std::span(kKernelCandidates).subspan(1)) {
      if (Enters(candidate)) running_.push_back(candidate);
    }
    if (running_.empty()) return;
    for (const TrialMaker& make : TrialsOf(tuning_.workload, slot_, base_.multiprocessors)) {
      if (!running_.empty()) Try(make);
    }
    if (!running_.empty()) running_.push_back(KernelCandidate::kGeneral);
    for (const KernelCandidate candidate : running_) {
      all_[slot_][candidate].state = Outcome::kSound;
      all_[slot_][candidate].seconds = seconds_[candidate];
    }
  }

 private:
  KernelChoice With(KernelCandidate candidate) const {
    KernelChoice choice = base_;
    choice.of[slot_] = candidate;
    return choice;
  }

  // `attempt` returns the verdict so far. Until it does, the one on record is a failure: it may
  // fault the device, hang or crash. An Error that leaves the device usable is no verdict.
  bool Survives(KernelCandidate candidate, FunctionRef<Verdict()> attempt) {
    tuning_.pulse();
    Verdict& verdict = all_[slot_][candidate];
    verdict = {Outcome::kFailed, 0, "the worker ended during its trial"};
    tuning_.record(all_);
    try {
      verdict = attempt();
    } catch (const Error& error) {
      verdict.why = error.what();
      device_.Synchronize();
      verdict.state = Outcome::kUntried;
    }
    tuning_.record(all_);
    return verdict.why.empty();
  }

  // If not, and it is neither settled nor unwanted, its verdict says why.
  bool Enters(KernelCandidate candidate) {
    Verdict& verdict = all_[slot_][candidate];
    if (!Competes(candidate, slot_) || (wish_ && wish_ != candidate) ||
        verdict.state != Outcome::kUntried)
      return false;
    if (candidate == KernelCandidate::kBlockScaled && IsPrefill(slot_) && !wish_ &&
        !tuning_.workload.fp8_inputs) {
      verdict = {.why = "the model was not trained with FP8 activations"};
      return false;
    }
    if (candidate == KernelCandidate::kCublas &&
        std::min(tuning_.workload.most_rows, PromptRows(base_.multiprocessors)) <
            kLeastCublasRows) {
      verdict = {.why = "its trials would have too few rows"};
      return false;
    }
    return Survives(candidate, [&]() -> Verdict {
      const auto [state, why, version] = device_.ReadinessOf(slot_, candidate);
      if (state == Readiness::State::kInSoftware && !wish_)
        return {.why = "this GPU has no block-scaled instruction"};
      return {state == Readiness::State::kFaulty ? Outcome::kFailed : Outcome::kUntried, 0, why,
              version};
    });
  }

  void Try(const TrialMaker& make) {
    std::optional<Match> match;
    try {
      if (!wish_ && Clock::now() > tuning_.deadline)
        throw Error("there was no time to check it, so the next start will");
      match.emplace(tuning_, make);
      Time(*match, KernelCandidate::kGeneral);
    } catch (const Error& error) {  // Memory may be short, too.
      device_.Synchronize();
      for (const KernelCandidate candidate : std::exchange(running_, {}))
        all_[slot_][candidate].why = error.what();
    }
    std::erase_if(running_, [&](KernelCandidate candidate) {
      Verdict so_far = all_[slot_][candidate];
      return !Survives(candidate, [&]() -> Verdict {
        if (const double error = match->WorstError(With(candidate)); error > 1) {
          return {Outcome::kFailed, 0,
                  fmt::format("it is off from the general kernel by {:.3g} times what is allowed",
                              error)};
        }
        Time(*match, candidate);
        return so_far;
      });
    });
  }

  void Time(Match& match, KernelCandidate candidate) {
    if (!wish_) seconds_[candidate] += match.Seconds(With(candidate));
  }

  const Tuning& tuning_;
  Backend& device_;
  KernelSlot slot_;
  KernelChoice base_;
  Verdicts& all_;
  std::optional<KernelCandidate> wish_;
  std::vector<KernelCandidate> running_;
  PerCandidate<double> seconds_;
};

// Infinite unless all ranks can use it, and would get the same bits.
double TotalSeconds(std::span<const Verdicts> of_ranks, KernelSlot slot,
                    KernelCandidate candidate) {
  double total = 0;
  for (const Verdicts& verdicts : of_ranks) {
    const Verdict& verdict = verdicts[slot][candidate];
    if (verdict.state != Outcome::kSound || verdict.version != of_ranks[0][slot][candidate].version)
      return INFINITY;
    total += verdict.seconds;
  }
  return total;
}

}  // namespace

void Tune(const Tuning& tuning, Verdicts& verdicts) {
  const std::unique_ptr<Backend> device = tuning.make_backend();
  const int multiprocessors = device->multiprocessors();
  // The slots whose trials are short come first. Launches are tried between the winners' kernels.
  for (const KernelSlot slot : {KernelSlot::kDenseDecode, KernelSlot::kExpertsDecode,
                                KernelSlot::kAttention, KernelSlot::kIndexer, KernelSlot::kLaunch,
                                KernelSlot::kExpertsPrefill, KernelSlot::kDensePrefill}) {
    const KernelChoice base = slot == KernelSlot::kLaunch
                                  ? Elect({&verdicts, 1}, tuning.wishes, multiprocessors)
                                  : KernelChoice{.multiprocessors = multiprocessors};
    Contest(tuning, *device, slot, base, verdicts).Run();
  }
}

KernelChoice Elect(std::span<const Verdicts> of_ranks, const KernelWishes& wishes,
                   int multiprocessors) {
  KernelChoice choice{.multiprocessors = multiprocessors};
  for (const KernelSlot slot : kKernelSlots) {
    const auto seconds = [&](KernelCandidate candidate) {
      return TotalSeconds(of_ranks, slot, candidate);
    };
    KernelCandidate& best = choice.of[slot];
    if (const std::optional<KernelCandidate> wish = wishes[slot]) {
      if (std::isfinite(seconds(*wish))) best = *wish;
      continue;
    }
    for (const KernelCandidate candidate : kKernelCandidates) {
      if (seconds(candidate) < (1 - kLeastGain) * seconds(best)) best = candidate;
    }
  }
  return choice;
}

}  // namespace ringlet::kernels
