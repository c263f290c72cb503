#include <cmath>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/plan_nodes.h"
#include "cli/plan_report.h"
#include "cli/prefill_ceiling.h"
#include "coordinator/planner/misfit.h"
#include "core/units.h"
#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/layout.h"
#include "model/hub/headers.h"
#include "model/hub/hub.h"
#include "model/release.h"

namespace ringlet::cli {
namespace {

struct Described {
  model::ModelDescription model;
  model::ChosenRelease release;  // As far as it shows without reading the weights.
  std::string no_headers;        // Why config.json had to do alone, or empty.
};

// Headers give each tensor's real format, so they are used wherever they can be had.
Described DescribeForPlan(const ModelArguments& model, bool with_drafter) {
  const auto [folder, commit] =
      model::ResolveModel({model.name, model.revision, model::ModelFiles::kConfig});
  model::ModelDescription announced =
      model::DescribeFolder(folder, with_drafter, model.config_overrides);
  const model::ChosenRelease release = model::ChooseRelease(announced, model.variant, folder);
  if (commit.empty()) {
    if (model::ListSafetensors(folder).empty())
      return {std::move(announced), release, "The folder has no weights."};
    return {model::Checkpoint(
                folder, {model.variant, model.engram_paths, with_drafter, model.config_overrides})
                .model(),
            release};
  }
  const model::hub::Headers headers =
      model::hub::FetchHeaders(model.name, commit, model::hub::ReadSettings());
  if (headers.files.empty()) return {std::move(announced), release, headers.obstacle};
  const bool tables_elsewhere =
      !model.engram_paths.empty() || !model::UnlistedSafetensors(folder).empty();
  return {model::DescribeStored(std::move(announced), headers.files, tables_elsewhere), release};
}

struct Report {
  coordinator::Plan plan;
  int64_t longest_context = 0;
  std::optional<coordinator::DecodeCeiling> ceiling;  // If the bandwidths are known.
  std::optional<PrefillCeiling> prefill;              // If the plan fits nodes of known kinds.
  std::optional<coordinator::Plan> after_loss;        // If the plan fits, and has a node to lose.
  std::optional<coordinator::Remedies> remedies;      // If it does not fit.
  std::string reason;
  bool cramped = false;

  bool survives() const { return after_loss && after_loss->fits(); }
};

Report MakeReport(const model::ModelDescription& model, const coordinator::PlanOptions& options,
                  const PlanNodes& nodes) {
  Report report{coordinator::MakePlan(model, options, nodes.memory, nodes.bandwidths)};
  const coordinator::Plan& plan = report.plan;
  report.longest_context = coordinator::LongestContext(model, options, plan);
  if (!nodes.bandwidths.empty())
    report.ceiling = coordinator::EstimateDecode(model, plan, nodes.links);
  if (plan.fits()) {
    coordinator::CheckCacheBytes(options, plan);
    report.cramped = coordinator::IsCramped(model, options, plan);
    if (!nodes.presets.empty()) report.prefill = EstimatePrefill(model, plan, nodes.presets);
    report.after_loss = coordinator::PlanAfterLoss(model, options, plan);
  } else {
    report.remedies = coordinator::FindRemedies(model, options, plan);
    report.reason = coordinator::ExplainMisfit(options, plan, *report.remedies);
  }
  return report;
}

template <class Axis>
Json ToJson(Extent<Axis> extent) {
  return {extent.begin, extent.end};
}

Json ToJson(const std::optional<int64_t>& number) { return number ? Json(*number) : Json(); }

Json RankJson(const Report& report, const PlanNodes& nodes, size_t rank) {
  const coordinator::RankPlan& plan = report.plan.ranks[rank];
  Json layers = Json::array();
  for (const model::LayerShard& layer : plan.shard.layers) {
    Json experts = Json::array();
    for (const Extent<Channels>& channels : layer.experts) experts.push_back(ToJson(channels));
    layers.push_back({{"heads", ToJson(layer.heads)},
                      {"kv_heads", ToJson(layer.kv_heads)},
                      {"expert_channels", std::move(experts)}});
  }
  const coordinator::NodePreset* preset = nodes.presets.empty() ? nullptr : &nodes.presets[rank];
  return {{"rank", rank},
          {"weight_bytes", plan.footprint.weight_bytes},
          {"cache_bytes", plan.footprint.cache_bytes},
          {"scratch_bytes", plan.footprint.scratch_bytes},
          {"peak_bytes", plan.footprint.peak_bytes()},
          {"memory_bytes", plan.memory_bytes},
          {"shortfall_bytes", plan.shortfall_bytes()},
          {"node", preset ? Json(preset->name) : Json()},
          {"node_memory_bytes", preset ? Json(preset->memory_bytes) : Json()},
          {"memory_bytes_per_second", report.ceiling ? Json(plan.speed) : Json()},
          {"decode_bytes_per_token", report.ceiling ? Json(report.ceiling->bytes[rank]) : Json()},
          {"vocabulary", ToJson(plan.shard.vocabulary)},
          {"layers", std::move(layers)}};
}

Json ToJson(const coordinator::DecodeCeiling& ceiling) {
  return {{"tokens_per_second", ceiling.tokens_per_second()},
          {"memory_seconds", ceiling.memory_seconds},
          {"link_seconds", ceiling.link_seconds},
          {"all_reduces", ceiling.all_reduces},
          {"hops", ceiling.hops}};
}

Json ToJson(const PrefillCeiling& ceiling) {
  return {{"tokens_per_second", ceiling.tokens_per_second()},
          {"prompt_tokens", ceiling.prompt_tokens},
          {"steps", ceiling.steps},
          {"compute_seconds", ceiling.compute_seconds},
          {"link_seconds", ceiling.link_seconds},
          {"rates", ceiling.rates_measured ? "measured" : "nominal"}};
}

Json ToJson(const coordinator::Remedies& remedies) {
  return {{"kv_cache_tokens", ToJson(remedies.cache_tokens)},
          {"workers", ToJson(remedies.workers)},
          {"extra_memory_bytes", remedies.extra_bytes}};
}

Json ReportJson(const std::string& name, const Described& described, const PlanNodes& nodes,
                const Report& report) {
  const coordinator::Plan& plan = report.plan;
  Json ranks = Json::array();
  while (ranks.size() < plan.ranks.size()) ranks.push_back(RankJson(report, nodes, ranks.size()));
  return {{"model", name},
          {"family", described.model.family},
          {"variant", described.release.name},
          {"variant_source", described.release.evidence},
          {"engram_bytes", model::DiskBytesOf(described.model)},
          {"fits", plan.fits()},
          {"reason", report.reason},
          {"remedies", report.remedies ? ToJson(*report.remedies) : Json()},
          {"source", described.no_headers.empty() ? "headers" : "config"},
          {"source_note", described.no_headers},
          {"max_model_len", plan.engine.max_model_len},
          {"kv_cache_tokens", plan.engine.cache_pages * kPageTokens},
          {"max_num_seqs", plan.engine.max_num_seqs},
          {"max_num_batched_tokens", plan.engine.max_num_batched_tokens},
          {"context_too_short", report.cramped},
          {"longest_context", report.longest_context},
          {"survives_node_loss", report.survives()},
          {"max_model_len_after_loss",
           report.survives() ? Json(report.after_loss->engine.max_model_len) : Json()},
          {"decode_ceiling_estimate", report.ceiling ? ToJson(*report.ceiling) : Json()},
          {"prefill_ceiling_estimate", report.prefill ? ToJson(*report.prefill) : Json()},
          {"ranks", std::move(ranks)}};
}

void PrintSources(const PlanArguments& arguments, const Described& described) {
  if (described.no_headers.empty()) {
    fmt::print("Sizes are from the checkpoint's headers.\n");
  } else {
    fmt::print("Sizes are from config.json alone. {}\n", described.no_headers);
  }
  if (described.release.unknown()) {
    fmt::print(
        "Its release does not show yet. `serve` tells it by the weights, or asks for "
        "--model-variant.\n");
  }
  if (arguments.memory.empty()) {
    fmt::print("Memory is what the coordinator would count: {:g}% of what {}.\n",
               100 * (arguments.nodes.empty() ? coordinator::kMemoryUtilization
                                              : arguments.options.gpu_memory_utilization),
               arguments.nodes.empty() ? "is available here" : "such a node reports");
  }
}

void PrintOutlook(const Report& report) {
  if (report.longest_context > report.plan.engine.max_model_len) {
    fmt::print("The longest context that would fit is {} tokens.\n",
               FormatCount(report.longest_context));
  }
  if (const auto& ceiling = report.ceiling) {
    fmt::print(
        "Decode ceiling (an estimate): {:.1f} tokens/s for one sequence. A token takes {:.2f} ms "
        "of reading weights and {:.2f} ms on links.\n",
        ceiling->tokens_per_second(), 1e3 * ceiling->memory_seconds, 1e3 * ceiling->link_seconds);
  } else {
    fmt::print("For a decode ceiling, give --node or --memory-bandwidth.\n");
  }
  if (const auto& prefill = report.prefill) {
    fmt::print(
        "Prefill ceiling (an estimate, at {} rates): {} tokens/s for a prompt of {}, in steps of "
        "up "
        "to {}.\n",
        prefill->rates_measured ? "measured" : "nominal",
        FormatCount(std::llround(prefill->tokens_per_second())),
        FormatCount(prefill->prompt_tokens),
        FormatCount(report.plan.engine.max_num_batched_tokens));
  }
  if (report.survives()) {
    fmt::print(
        "After the loss of any one node, the rest could hold it with a context of {} tokens.\n",
        FormatCount(report.after_loss->engine.max_model_len));
  } else if (report.after_loss) {
    fmt::print("It would not survive the loss of a node: a remaining rank would be {} short.\n",
               FormatBytes(report.after_loss->shortest().shortfall_bytes()));
  }
}

}  // namespace

int ShowPlan(const PlanArguments& arguments) {
  const PlanNodes nodes = ReadPlanNodes(arguments);
  const Described described =
      DescribeForPlan(arguments.model, arguments.options.engine.speculation.needs_drafter());
  coordinator::PlanOptions options = arguments.options;
  options.on_gpu = !nodes.presets.empty();
  const Report report = MakeReport(described.model, options, nodes);
  const bool fits = report.plan.fits();
  if (arguments.json) {
    PrintJson(ReportJson(arguments.model.name, described, nodes, report));
  } else {
    fmt::print("{}", FormatPlan(arguments.model.name, described.model, described.release.name,
                                report.plan));
    PrintSources(arguments, described);
    if (fits) PrintOutlook(report);
    fmt::print("{}\n", !fits            ? report.reason
                       : report.cramped ? ExplainCramped(report.plan)
                                        : "It fits.");
  }
  return fits ? 0 : 1;
}

}  // namespace ringlet::cli
