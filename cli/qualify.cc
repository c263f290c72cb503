// `ringlet qualify`: checks and measures this machine, with nothing but the program itself.
#include <algorithm>
#include <fstream>
#include <future>
#include <map>
#include <set>

#include <fmt/format.h>

#include "cli/client.h"
#include "cli/cluster.h"
#include "cli/hosts/qualify_hosts.h"
#include "cli/json_output.h"
#include "cli/logprob_hash.h"
#include "cli/qualify_shard.h"
#include "cli/reference_scores.h"
#include "cli/trial_ring.h"
#include "core/os/host.h"
#include "core/os/scratch_folder.h"
#include "kernels/check/kernel_checks.h"
#include "kernels/check/kernel_timings.h"
#include "kernels/cpu/machine_limits.h"
#include "model/synth/synth.h"
#include "transport/nccl/nccl.h"
#include "worker/device.h"

namespace ringlet::cli {
namespace {

struct SmallModel {
  std::string_view preset;
  std::string_view format;
  std::vector<int> exact_rings;  // Between them, the models have every size up to 8.

  coordinator::ServedModel WriteTo(const ScratchFolder& folder) const {
    model::WriteSyntheticModel(model::SynthPreset(preset, format), 1, folder.path());
    return coordinator::ServedModel::Open(folder.path().string(), "main", {});
  }
};

// Every kind of layer, and every format. The other families differ only in names and constants.
const SmallModel kModels[] = {{"tiny-moe", "bf16", {1, 2, 8}},
                              {"tiny-minimax", "fp8", {1, 7}},
                              {"tiny-deepseek-v3", "fp8", {1, 6}},
                              {"tiny-deepseek-v4", "exl3", {1, 5}},
                              {"tiny-deepseek-v41", "mxfp4-csf", {1, 3, 4}},
                              {"tiny-glm-flash", "nvfp4-experts", {1, 2}},
                              {"tiny-qwen4", "bf16", {1, 2}},
                              {"tiny-kimi-k3", "bf16", {1, 2}}};

std::string HashOf(const v1::GenerateResponse& response) {
  LogprobHash hash;
  hash.Add(response.prompt_logprobs());
  hash.Add(response.logprobs());
  return hash.text();
}

struct Precision {
  std::string_view name;
  kernels::Activations activations;
  transport::Wire wire;
  DType cache;
  double median_error;  // In a log-probability.

  coordinator::PlanOptions plan() const {
    return {.engine = {.cache_dtype = cache, .wire = wire, .trained_cache = false}};
  }
};
constexpr Precision kPrecisions[] = {
    {"float32", kernels::Activations::kF32, transport::Wire::kF32, DType::kF32, 0.0005},
    {"auto", kernels::Activations::kMayRound, transport::Wire::kBf16, DType::kBf16, 0.1}};

// More than one prefill chunk, and than the indexer's top-k.
constexpr int kSlicePromptTokens = 640;
// The toy's indexer keeps its top 9. From 40 tokens on, rounding changes them for most queries.
constexpr int kSmallSlicePromptTokens = 16;
constexpr int kSliceSampledTokens = 16;
constexpr int64_t kSmallTimingsShrink = 40;

class Qualification {
 public:
  explicit Qualification(const QualifyArguments& arguments)
      : arguments_(arguments), device_(worker::ResolveDevice(arguments.device)) {
    if (device_ == DeviceType::kCuda) gpu_ = kernels::FindGpu(0);
    receipt_.quiet = arguments.json;
    receipt_.json = {{"format", 1},
                     {"version", Version()},
                     {"device", gpu_ ? gpu_->name : "cpu"},
                     {"arithmetic", NewBackend(kernels::Activations::kF32)->arithmetic()},
                     {"checks", Json::array()},
                     {"measurements", Json::array()}};
    if (arguments.small) receipt_.json["small"] = true;
  }

  Json Run() {
    const TimePoint start = Clock::now();
    if (Wanted("kernels")) CheckEveryKernel();
    // Before any coordinator has run, so that Ctrl-C ends the longest part at once.
    if (Wanted("speed")) Attempt("Speed", [&] { MeasureSpeed(); });
    if (gpu_ && Wanted("shard"))
      Attempt("Shard", [&] { QualifyShard(arguments_, *gpu_, receipt_); });
    if (!gpu_ && Named("shard")) receipt_.Note("Shard", "skipped", "It needs a GPU.");
    if (Wanted("models")) CheckModels();
    if (Wanted("exact")) CheckExactMode();
    // It needs gigabytes of disk, so it runs only when it is named.
    if (Named("slice")) Attempt("Slice", [&] { CheckSlice(); });
    if (Wanted("collectives")) CheckCollectives();
    const auto failed = [](const Json& check) { return check["result"] == "failed"; };
    receipt_.json["passed"] =
        std::none_of(receipt_.json["checks"].begin(), receipt_.json["checks"].end(), failed);
    receipt_.json["seconds"] = SecondsSince(start);
    return receipt_.json;
  }

 private:
  bool Named(std::string_view part) const { return std::ranges::count(arguments_.parts, part) > 0; }
  bool Wanted(std::string_view part) const { return arguments_.parts.empty() || Named(part); }

  std::unique_ptr<kernels::Backend> NewBackend(kernels::Activations activations) const {
    return worker::MakeBackend(gpu_, UsableCores(), activations);
  }

  void Judge(const std::string& name, double error, double allowed) {
    receipt_.Note(name, error <= allowed ? "passed" : "failed",
                  fmt::format("off by {:.2g}, of {:.2g} allowed", error, allowed));
  }

  // One failure does not hide the others.
  void Attempt(const std::string& name, FunctionRef<void()> check) {
    try {
      check();
    } catch (const Interruption&) {
      throw;
    } catch (const Error& error) {
      receipt_.Note(name, "failed", error.what());
    }
  }

  void CheckEveryKernel() {
    for (const Precision& precision : kPrecisions) {
      Attempt("Kernels", [&] {
        for (const kernels::KernelCheck& check :
             kernels::CheckKernels(*NewBackend(precision.activations), precision.activations)) {
          Judge(fmt::format("Kernel for {}, {}", check.name, precision.name), check.error,
                check.allowed);
        }
      });
    }
  }

  void CheckModels() {
    for (const SmallModel& small : kModels) {
      const ScratchFolder folder;
      const coordinator::ServedModel model = small.WriteTo(folder);
      for (const Precision& precision : kPrecisions) {
        const int workers = precision.wire == transport::Wire::kF32 ? 3 : 1;
        const std::string name = fmt::format("{} in {}, ring of {}, {}", small.preset, small.format,
                                             workers, precision.name);
        Attempt(name, [&] {
          const v1::GenerateResponse answer =
              TrialRing(model, {.device = device_, .workers = workers, .plan = precision.plan()})
                  .Ask(0);
          Judge(name, MedianError(answer, ReferenceScores(model, TokensOf(answer))),
                precision.median_error);
        });
      }
    }
  }

  // V4.1's layers at their real widths are too large for the reference, so the CPU's kernels judge.
  void CheckSlice() {
    const ScratchFolder folder;
    const SmallModel slice{arguments_.small ? "tiny-deepseek-v41" : "deepseek-v41-slice", "mxfp4"};
    const coordinator::ServedModel model = slice.WriteTo(folder);
    TrialRing::Options trial{
        .device = device_,
        .prompt_tokens = arguments_.small ? kSmallSlicePromptTokens : kSlicePromptTokens,
        .sampled_tokens = kSliceSampledTokens};
    const TrialRing judge(model, {.plan = kPrecisions[0].plan(),
                                  .prompt_tokens = trial.prompt_tokens + trial.sampled_tokens});
    std::map<std::vector<int32_t>, std::vector<float>> expected;
    for (const auto& [workers, nccl] : {std::pair(1, false), {3, false}, {3, true}}) {
      for (const Precision& precision : kPrecisions) {
        const std::string name = fmt::format("{}, {} of {}, {}", slice.preset,
                                             nccl ? "nccl" : "ring", workers, precision.name);
        if (nccl && !HasNccl(name)) continue;
        trial.workers = workers;
        trial.nccl = nccl;
        trial.plan = precision.plan();
        Attempt(name, [&] {
          const v1::GenerateResponse answer = TrialRing(model, trial).Ask(0);
          const std::vector<int32_t> tokens = TokensOf(answer);
          if (!expected.contains(tokens)) expected[tokens] = judge.Score(tokens);
          Judge(name, MedianError(answer, expected[tokens]), precision.median_error);
        });
      }
    }
  }

  // On a GPU without it, `check` is noted as skipped.
  bool HasNccl(const std::string& check) {
    if (!gpu_) return false;
    try {
      receipt_.json["nccl_version"] = transport::OpenNccl()->version();
      return true;
    } catch (const Error& error) {
      receipt_.Note(check, "skipped", error.what());
      return false;
    }
  }

  void CheckExactMode() {
    for (const SmallModel& small : kModels) {
      const ScratchFolder folder;
      const coordinator::ServedModel model = small.WriteTo(folder);
      const auto name = [&](const std::vector<int>& rings) {
        return fmt::format("Exact {} in {}, rings of {}", small.preset, small.format,
                           fmt::join(rings, ", "));
      };
      Attempt(name(small.exact_rings), [&] {
        std::set<std::string> hashes;
        std::vector<int> rings;
        for (const int workers : small.exact_rings) {
          std::optional<TrialRing> ring;
          try {
            ring.emplace(model, TrialRing::Options{.device = device_,
                                                   .workers = workers,
                                                   .plan = {.engine = {.exact = true}}});
          } catch (const InputError& misfit) {  // Each worker keeps 2 GiB of a GPU in reserve.
            if (workers == 1) throw;
            receipt_.Note(name({workers}), "skipped", misfit.what());
            continue;
          }
          rings.push_back(workers);
          hashes.insert(HashOf(ring->Ask(0)));
          std::future neighbour = std::async(std::launch::async, [&] { ring->Ask(1); });
          hashes.insert(HashOf(ring->Ask(0)));
          neighbour.get();
        }
        if (hashes.size() == 1) receipt_.json["exact_hashes"][small.preset] = *hashes.begin();
        receipt_.Note(name(rings), hashes.size() == 1 ? "passed" : "failed",
                      fmt::format("hash {}", fmt::join(hashes, " but also ")));
      });
    }
  }

  void CheckCollectives() {
    const int workers = std::max(2, gpu_ ? kernels::CountGpus() : 0);
    for (const transport::Transport transport :
         {transport::Transport::kShm, transport::Transport::kTcp}) {
      CheckCollective(NameOf(transport),
                      {.workers = workers, .device = device_, .transport = transport});
    }
    if (!HasNccl("All-reduce over nccl")) return;
    CheckCollective("nccl", {.workers = workers, .device = device_, .nccl = true});
  }

  // Workers check each sum before they time it.
  void CheckCollective(std::string_view transport, const coordinator::RingOptions& options) {
    const std::string name = fmt::format("All-reduce over {}", transport);
    Attempt(name, [&] {
      const proto::CollectiveBench bench{{20 * kKiB, 2 * kMiB}, 20};
      Cluster cluster(bench, options, {Address{"127.0.0.1", 0}});
      cluster.Gather(/*local_workers=*/true);
      const coordinator::ClusterView view = cluster.WaitUntilReady();
      receipt_.Note(name, "passed", fmt::format("exact sums on {} workers", options.workers));
      for (const proto::CollectiveTiming& timing : view.workers.front().ready->timings) {
        receipt_.Record(fmt::format("{}, {}", name, FormatBytes(timing.bytes)),
                        {{"seconds", timing.median_seconds}},
                        fmt::format("{:.1f} us", timing.median_seconds * 1e6));
      }
    });
  }

  // With the kernels that --kernels names or else the tuned ones, unchecked, since it uses no
  // result.
  std::unique_ptr<kernels::Backend> BackendToTime() const {
    using enum kernels::KernelCandidate;
    std::unique_ptr<kernels::Backend> backend = NewBackend(kernels::Activations::kMayRound);
    const kernels::KernelWishes wishes = kernels::ParseKernelWishes(arguments_.kernels);
    kernels::KernelChoice choice{.multiprocessors = backend->multiprocessors()};
    for (const kernels::KernelSlot slot : kernels::kKernelSlots) {
      for (const auto candidate :
           {wishes[slot].value_or(kTuned), wishes[slot].value_or(kBlockScaled)}) {
        if (Competes(candidate, slot) &&
            backend->ReadinessOf(slot, candidate).state == kernels::Readiness::State::kReady)
          choice.of[slot] = candidate;
      }
    }
    backend->Use(choice);
    return backend;
  }

  void MeasureSpeed() {
    const double bandwidth = gpu_ ? kernels::MeasureCopyBandwidth(*gpu_)
                                  : kernels::MachineLimits(UsableCores()).ReadBytesPerSecond();
    receipt_.Record("Memory bandwidth", {{"bytes_per_second", bandwidth}},
                    fmt::format("{:.0f} GB/s", bandwidth / 1e9));
    for (const kernels::KernelTiming& timing : kernels::TimeKernels(
             [&] { return BackendToTime(); }, arguments_.small ? kSmallTimingsShrink : 1)) {
      Json figures = {{"seconds", timing.seconds}};
      std::string text = fmt::format("{:.1f} us", timing.seconds * 1e6);
      if (timing.weight_bytes > 0) {
        const double share = figures["share_of_bandwidth"] =
            static_cast<double>(timing.weight_bytes) / timing.seconds / bandwidth;
        text += fmt::format(", {:.0f}% of the bandwidth", 100 * share);
      }
      if (timing.flops > 0) {
        const double flops = figures["flops_per_second"] =
            static_cast<double>(timing.flops) / timing.seconds;
        text += fmt::format(", {:.3g} TFLOP/s", flops / 1e12);
      }
      receipt_.Record(timing.name, figures, text);
    }
  }

  const QualifyArguments& arguments_;
  DeviceType device_;
  std::optional<kernels::Gpu> gpu_;
  Receipt receipt_;
};

}  // namespace

int Qualify(const QualifyArguments& arguments) {
  Qualification qualification(arguments);
  const auto save = [&](const std::string& text, std::ios::openmode mode) {
    std::ofstream file(arguments.receipt, mode);
    if (file << text << std::flush) return;
    throw InputError("Cannot write {}: {}. Give --receipt another file.", arguments.receipt,
                     ErrnoText(errno));
  };
  save("", std::ios::app);  // Finds a bad path before the work, and keeps an earlier receipt until
                            // after it.
  RemoteQualification others(arguments);
  Json receipt = qualification.Run();
  others.AddTo(receipt, arguments.json);
  save(receipt.dump(2, ' ', false, Json::error_handler_t::replace) + "\n", std::ios::trunc);
  const bool passed = receipt["passed"];
  if (arguments.json) {
    PrintJson(receipt);
  } else {
    fmt::print("{} after {:.0f} s. The receipt is {}.\n", passed ? "Passed" : "FAILED",
               receipt["seconds"].get<double>(), arguments.receipt);
  }
  return passed ? 0 : 1;
}

}  // namespace ringlet::cli
