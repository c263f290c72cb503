#include "cli/qualify_shard.h"

#include "coordinator/planner/plan.h"
#include "model/synth/synth.h"
#include "worker/tuning/shard_profiler.h"
#include "worker/tuning/survey.h"
#include "worker/tuning/verdict_file.h"

namespace ringlet::cli {
namespace {

constexpr int kShardRanks = 3;
constexpr int64_t kShardStreams = 16;

struct ShardSizes {
  std::vector<int64_t> rows;
  std::vector<int64_t> contexts;
};

kernels::KernelChoice ChooseKernels(const kernels::Tuning& tuning, const kernels::Gpu& gpu,
                                    Receipt& receipt) {
  const TimePoint start = Clock::now();
  kernels::Verdicts verdicts;
  Tune(tuning, verdicts);
  for (const kernels::KernelSlot slot : kernels::kKernelSlots) {
    const double general = verdicts[slot][kernels::KernelCandidate::kGeneral].seconds;
    for (const kernels::KernelCandidate candidate :
         std::span(kernels::kKernelCandidates).subspan(1)) {
      const kernels::Verdict& verdict = verdicts[slot][candidate];
      const std::string name = fmt::format("Candidate {}={}", NameOf(slot), NameOf(candidate));
      if (verdict.state == kernels::Verdict::State::kFailed) {
        receipt.Note(name, "failed", verdict.why);
      } else if (verdict.state == kernels::Verdict::State::kSound) {
        receipt.Note(name, "passed",
                     verdict.seconds == 0 ? "not timed"
                                          : fmt::format("{:.2f} times the general kernel's speed",
                                                        general / verdict.seconds));
      } else if (!verdict.why.empty()) {
        receipt.Note(name, "skipped", verdict.why);
      }
    }
  }
  const kernels::KernelChoice choice = Elect({&verdicts, 1}, tuning.wishes, gpu.multiprocessors);
  receipt.json["kernels"] = ToString(choice);
  receipt.json["candidates"] = worker::ToJson(verdicts);
  const double seconds = SecondsSince(start);
  receipt.Record("Choosing kernels", {{"seconds", seconds}},
                 fmt::format("{:.1f} s, for {}", seconds, ToString(choice)));
  return choice;
}

worker::Roofline MeasureRoofline(const kernels::Gpu& gpu, const kernels::KernelChoice& choice,
                                 Receipt& receipt) {
  const worker::Roofline roofline{
      MeasureCopyBandwidth(gpu), MeasurePeakFlops(gpu, kernels::KernelCandidate::kTuned),
      MeasurePeakFlops(gpu, choice.of[kernels::KernelSlot::kDensePrefill]),
      MeasurePeakFlops(gpu, choice.of[kernels::KernelSlot::kExpertsPrefill])};
  receipt.Record("Roofline",
                 {{"bytes_per_second", roofline.bytes_per_second},
                  {"flops_per_second", roofline.expert_flops}},
                 fmt::format("{:.0f} GB/s, {:.3g} TFLOP/s in BF16 and {:.3g} in a prompt's experts",
                             roofline.bytes_per_second / 1e9, roofline.flops / 1e12,
                             roofline.expert_flops / 1e12));
  return roofline;
}

void RecordStep(int64_t rows, int64_t context, const worker::StepProfile& profile,
                Receipt& receipt) {
  Json operations = Json::array();
  std::string lines;
  double least = 0;
  for (const auto& [name, calls, seconds, least_seconds] : profile.operations) {
    least += least_seconds;
    Json& entry =
        operations.emplace_back(Json{{"name", name}, {"calls", calls}, {"seconds", seconds}});
    if (least_seconds > 0) entry["share_of_roofline"] = least_seconds / seconds;
    if (seconds < profile.seconds / 100) continue;
    lines += fmt::format("\n{:12}{:<22}{:9.3f} ms", "", name, seconds * 1e3);
    if (least_seconds > 0)
      lines += fmt::format(", {:.0f}% of its roofline", 100 * least_seconds / seconds);
  }
  const double rate = static_cast<double>(rows) / profile.seconds;
  receipt.Record(fmt::format("Step of {} after {} tokens", rows, context),
                 {{"seconds", profile.seconds},
                  {"tokens_per_second", rate},
                  {"share_of_roofline", least / profile.seconds},
                  {"operations", operations}},
                 fmt::format("{:.1f} tokens/s without the links, {:.0f}% of the roofline{}", rate,
                             100 * least / profile.seconds, lines));
}

}  // namespace

void QualifyShard(const QualifyArguments& arguments, const kernels::Gpu& gpu, Receipt& receipt) {
  const ShardSizes sizes = arguments.small
                               ? ShardSizes{{1, 40}, {64}}
                               : ShardSizes{{1, 6, kShardStreams, 512, 8192}, {2048, 131072}};
  const model::SynthModel synth =
      arguments.small ? model::SynthPreset("tiny-deepseek-v41") : model::WholeDeepseekV41();
  const model::ModelDescription model = Describe(model::Config::Parse(synth.config_json, "V4.1"));
  const int64_t length = RoundUp(sizes.contexts.back() + sizes.rows.back(), kPageTokens);
  const coordinator::Plan plan =
      coordinator::MakePlan(model,
                            {.max_model_len = length,
                             .cache_tokens = kShardStreams * length,
                             .max_num_seqs = kShardStreams,
                             .max_num_batched_tokens = sizes.rows.back(),
                             .engine = {.prefix_cache = false},
                             .on_gpu = true},
                            std::vector<int64_t>(kShardRanks, 200 * kGiB));
  const model::Shard& shard = plan.ranks.front().shard;
  // A layer's weights are 2.4 GiB. The rest, with the trials of the kernels, is under 10.
  const int64_t layers = std::clamp<int64_t>((gpu.free_bytes - 10 * kGiB) / (3 * kGiB), 1, 4);
  const auto make_backend = [&] { return MakeCudaBackend(gpu, kernels::Activations::kMayRound); };
  const std::unique_ptr<kernels::Backend> backend = make_backend();
  worker::ShardProfiler profiler(*backend, model, shard, plan.engine, kShardRanks, layers);

  const kernels::Workload workload = worker::SurveyWorkload(profiler.weights(), shard, plan.engine);
  const kernels::KernelChoice choice = ChooseKernels(
      {make_backend, workload, kernels::ParseKernelWishes(arguments.kernels)}, gpu, receipt);
  backend->Use(choice);
  const worker::Roofline roofline = MeasureRoofline(gpu, choice, receipt);
  for (const int64_t context : sizes.contexts) {
    for (const int64_t rows : sizes.rows)
      RecordStep(rows, context, profiler.Profile(rows, context, roofline), receipt);
  }
}

}  // namespace ringlet::cli
