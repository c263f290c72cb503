// Shows where one rank's prefill and decode steps spend their time, by operation.
//
//   step_profile MODEL RANKS
//
// It runs rank 0's shard alone, on one thread. Nothing is summed, so the tokens mean nothing.
#include <algorithm>
#include <cstdio>
#include <map>

#include "coordinator/planner/split.h"
#include "core/hash.h"
#include "kernels/cpu/cpu_backend.h"
#include "model/engram/token_map.h"
#include "text/model_folder.h"
#include "worker/collective/alone.h"
#include "worker/engine/model_runner.h"
#include "worker/engine/tracer.h"

namespace ringlet::bench {
namespace {

constexpr int32_t kPrompt = 512;
constexpr int32_t kSteps = 64;

struct Use {
  int64_t calls = 0;
  double seconds = 0;
};

void Report(std::string_view phase, int steps, const std::vector<Span>& spans, double seconds) {
  std::map<std::string, Use> uses;
  for (const Span& span : spans) {
    ++uses[span.name].calls;
    uses[span.name].seconds += ToSeconds(span.end - span.start);
  }
  std::vector<std::pair<std::string, Use>> sorted(uses.begin(), uses.end());
  std::ranges::sort(sorted, {}, [](const auto& entry) { return -entry.second.seconds; });
  double residual = 0;
  double delta_rule = 0;
  for (const auto& [name, use] : sorted) {
    if (name.starts_with("Hc") || name == "AddAndNorm") residual += use.seconds;
    if (name.find("Delta") != std::string::npos) delta_rule += use.seconds;
    if (use.seconds < 0.001 * seconds) continue;
    fmt::print("  {:16} {:4} calls {:5.1f}%\n", name, use.calls / steps,
               100 * use.seconds / seconds);
  }
  fmt::print("A {} step takes {:.1f} ms: {:.1f}% for the residual, {:.1f}% for the delta rule.\n",
             phase, 1e3 * seconds / steps, 100 * residual / seconds, 100 * delta_rule / seconds);
}

void Profile(const std::filesystem::path& folder, int ranks) {
  const model::Checkpoint checkpoint(folder);
  const model::ModelDescription& model = checkpoint.model();
  const model::Shard shard = coordinator::SplitModel(model, coordinator::Placement::kStriped,
                                                     std::vector<double>(ranks, 1))
                                 .at(0);
  const model::EngineConfig engine{.max_model_len = kPrompt + kSteps,
                                   .max_num_seqs = 1,
                                   .max_num_batched_tokens = kPrompt,
                                   .cache_pages = DivideUp(kPrompt + kSteps, kPageTokens)};
  std::vector<int32_t> token_map;
  if (model.engram && model.engram->mapped_vocabulary > 0)
    token_map = model::MakeTokenMap(text::Tokenizer(text::MetadataFile(folder, "tokenizer.json")),
                                    model.vocabulary);
  kernels::CpuBackend backend(1, kernels::Activations::kMayRound);
  worker::Tracer tracer(backend);
  const worker::ShardWeights weights(backend, checkpoint, shard, transport::AbortSignal());
  worker::Alone alone;
  worker::ModelRunner pass({backend, model, shard, engine, weights, token_map}, alone);

  Step::Run prompt{.sample = true};
  for (int32_t page = 0; page < engine.cache_pages; ++page) prompt.pages.push_back(page);
  for (int32_t i = 0; i < kPrompt; ++i) {
    prompt.tokens.push_back(static_cast<int32_t>(Mix(0, i) % shard.vocabulary.end));
  }
  const auto measure = [&](std::string_view phase, int steps, const Step::Run& run) {
    tracer.timeline().Take();
    const TimePoint start = Clock::now();
    std::vector<Span> spans;
    for (int i = 0; i < steps; ++i) {
      pass.Run({0, {run}});
      std::ranges::move(tracer.timeline().Take(), std::back_inserter(spans));
    }
    Report(phase, steps, spans, SecondsSince(start));
  };
  pass.Run({0, {prompt}});  // The first use of any memory is slow.
  measure("prefill", 3, prompt);
  measure("decode", kSteps, {.sample = true});
}

}  // namespace
}  // namespace ringlet::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw ringlet::InputError("Usage: step_profile MODEL RANKS");
  ringlet::bench::Profile(argv[1], std::clamp(std::stoi(argv[2]), 1, ringlet::kMaxRanks));
} catch (const std::exception& error) {
  std::fprintf(stderr, "step_profile: %s\n", error.what());
  return 1;
}
