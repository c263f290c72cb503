#include "cli/prefill_ceiling.h"

#include <algorithm>

#include "model/shortcut.h"
#include "model/work.h"
#include "worker/engine/dry_run.h"

namespace ringlet::cli {
namespace {

constexpr int64_t kMostEstimatedSteps = 64;

// As the scheduler cuts a prompt that has the ring to itself.
std::vector<Step> StepsOfPrompt(const model::EngineConfig& engine, int64_t length) {
  std::vector<Step> steps;
  for (int64_t begin = 0, end = 0; begin < length; begin = end) {
    end = model::CutAtShortcut(engine, begin,
                               std::min(length, begin + engine.max_num_batched_tokens), length);
    steps.emplace_back().runs.push_back({.tokens = std::vector<int32_t>(end - begin),
                                         .position = static_cast<int32_t>(begin),
                                         .sample = end == length,
                                         .silent_after = static_cast<int32_t>(length - end)});
  }
  return steps;
}

}  // namespace

PrefillCeiling EstimatePrefill(const model::ModelDescription& model, const coordinator::Plan& plan,
                               std::span<const coordinator::NodePreset> nodes) {
  const model::EngineConfig& engine = plan.engine;
  PrefillCeiling ceiling{.prompt_tokens =
                             std::min({coordinator::kUsefulContext, engine.max_model_len,
                                       kMostEstimatedSteps * engine.max_num_batched_tokens})};
  const std::vector<Step> steps = StepsOfPrompt(engine, ceiling.prompt_tokens);
  ceiling.steps = std::ssize(steps);

  // The rank with the most work for its speed sets the pace.
  std::vector<double> loads;
  loads.reserve(nodes.size());
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    loads.push_back(static_cast<double>(model::DecodeBytesOf(model, plan.ranks[rank].shard)) /
                    nodes[rank].rates.flops);
  }
  const auto rank = static_cast<int>(std::ranges::max_element(loads) - loads.begin());
  const coordinator::PrefillRates& rates = nodes[rank].rates;
  ceiling.rates_measured = rates.measured;
  for (const worker::StepCounts& step :
       worker::DryRun(model, plan.ranks[rank].shard, engine, Rank{rank},
                      static_cast<int>(nodes.size()), steps)) {
    double computing = 0;
    for (const worker::StepCounts::Operation& operation : step.operations) {
      computing +=
          std::max(operation.flops / rates.flops, operation.bytes / rates.memory_bytes_per_second);
    }
    ceiling.compute_seconds += computing;
    ceiling.link_seconds +=
        step.sent_bytes / rates.link_bytes_per_second +
        std::max(0.0, step.overlapped_bytes / rates.link_bytes_per_second - computing);
  }
  return ceiling;
}

}  // namespace ringlet::cli
