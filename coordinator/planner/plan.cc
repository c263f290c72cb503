#include "coordinator/planner/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/units.h"
#include "model/shortcut.h"
#include "model/snapshot.h"

namespace ringlet::coordinator {
namespace {

// Without flags: the shortest context that is accepted, and the most pages. The coordinator needs
// about 200 bytes for each that is in use.
constexpr int64_t kLeastAutomaticContext = 2048;
constexpr int64_t kMostAutomaticPages = int64_t{1} << 20;
// A GPU runs about a sequence for each GiB, up to this many.
constexpr int64_t kMostAutomaticSeqs = 256;
// A step reads every expert, so a GPU's are this large, if that leaves it room for such a context.
constexpr int64_t kMostAutomaticStep = 8192;
constexpr int64_t kContextBeforeLargeSteps = 4 * kUsefulContext;

// Memory is only nearly proportional to a share, so shares are corrected by trial.
constexpr int kSpeedRounds = 6;
constexpr int kMemoryRounds = 3;

double Sum(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// Shares that add up to 1 and are in proportion to `speeds`, but for those that their `caps` hold
// down. The caps add up to more than 1.
std::vector<double> CappedShares(std::span<const double> speeds, std::span<const double> caps) {
  std::vector<size_t> order(speeds.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t r) { return caps[r] / speeds[r]; });
  std::vector<double> shares(speeds.size());
  double share_left = 1;
  double speed_left = Sum(speeds);
  for (const size_t r : order) {
    shares[r] = std::min(caps[r], share_left * speeds[r] / speed_left);
    share_left -= shares[r];
    speed_left -= speeds[r];
  }
  return shares;
}

// By how much a rank's weights and KV cache could be multiplied before its memory is full.
double Headroom(const RankPlan& rank) {
  const int64_t held = rank.footprint.weight_bytes + rank.footprint.cache_bytes;
  const int64_t room = rank.memory_bytes - (rank.footprint.peak_bytes() - held);
  return static_cast<double>(std::max<int64_t>(room, 1)) /
         static_cast<double>(std::max<int64_t>(held, 1));
}

double LeastHeadroom(const Plan& plan) {
  return Headroom(*std::ranges::min_element(plan.ranks, {}, Headroom));
}

int64_t SpareBytes(const Plan& plan) {
  int64_t bytes = 0;
  for (const RankPlan& rank : plan.ranks) bytes += rank.memory_bytes - rank.footprint.peak_bytes();
  return bytes;
}

// Each half of a step reads the weights. That costs nothing once a half has so many rows for each
// expert that arithmetic takes as long as the reading.
int64_t LeastOverlappedRows(const model::ModelDescription& model, const PlanOptions& options) {
  if (options.links_take_cores) return INT64_MAX;
  const int64_t rows_per_expert = options.on_gpu ? 56 : 16;
  const model::ExpertsBlock& block = model.layers[model.depth() - 1].experts;
  return std::max<int64_t>(2 * rows_per_expert * block.experts / block.router.top_k,
                           options.on_gpu ? 1024 : 128);
}

// Only a new split walks the table of tensors. Trying a size of KV cache on one is cheap.
class Planner {
 public:
  Planner(const model::ModelDescription& model, const PlanOptions& options,
          std::span<const int64_t> memory, std::span<const double> speeds)
      : model_(model),
        options_(options),
        memory_(memory),
        speeds_(speeds.begin(), speeds.end()),
        longest_(options.max_model_len.value_or(model.max_positions)) {
    speeds_.resize(memory.size(), 1);
  }

  Plan Choose() const {
    Plan by_speed = Split(speeds_);
    if (Alike()) return Sized(std::move(by_speed));
    if (std::optional<Plan> plan = BySpeedWithinMemory(by_speed)) return Sized(std::move(*plan));
    std::vector<Plan> plans = Fallbacks(std::move(by_speed));
    for (Plan& plan : plans) plan = Sized(std::move(plan));
    return *std::ranges::max_element(plans, {}, [](const Plan& plan) {
      return std::pair(-plan.shortest().shortfall_bytes(), plan.engine.cache_pages);
    });
  }

  int64_t MostPages(int64_t most) const {
    int64_t pages = 0;
    for (Plan& plan : Fallbacks(Split(speeds_))) pages = MostThatFit(plan, pages, most);
    return pages;
  }

  // With the largest KV cache that it may have, or else the smallest that is allowed.
  Plan Sized(Plan plan) const {
    Configure(plan);
    if (options_.on_gpu && !options_.max_num_batched_tokens) RaiseStep(plan);
    if (options_.on_gpu && !options_.max_num_seqs) RaiseSequences(plan);
    const int64_t least = Pages(plan, std::min(longest_, kLeastAutomaticContext));
    if (!Fits(plan, least) || options_.cache_tokens || options_.cache_bytes) return plan;

    const int64_t each = DivideUp(longest_, kPageTokens);
    const int64_t running = plan.engine.max_num_seqs * each;
    const int64_t most = plan.engine.prefix_cache ? std::max(kMostAutomaticPages, each) : running;
    const int64_t useful = std::clamp(kUsefulContext / kPageTokens, each, running);
    const int64_t pages = MostThatFit(plan, least, useful);
    Fits(plan, 1);
    Plan limited = plan;
    for (RankPlan& rank : limited.ranks) rank.memory_bytes = MemoryForMore(rank);
    Fits(plan, MostThatFit(limited, pages, most));
    return plan;
  }

 private:
  bool Alike() const {
    return std::ranges::min(memory_) == std::ranges::max(memory_) &&
           std::ranges::min(speeds_) == std::ranges::max(speeds_);
  }

  // For what the options ask, or else for `tokens`.
  int64_t Pages(const Plan& plan, int64_t tokens) const {
    if (options_.cache_bytes) {
      return std::clamp<int64_t>(*options_.cache_bytes / std::max<int64_t>(plan.page_bytes, 1), 1,
                                 kMostCacheTokens / kPageTokens);
    }
    return DivideUp(options_.cache_tokens.value_or(options_.max_model_len.value_or(tokens)),
                    kPageTokens);
  }

  // How far a rank with next to no KV cache may fill its memory, beyond what one context needs.
  int64_t MemoryForMore(const RankPlan& rank) const {
    const int64_t peak = rank.footprint.peak_bytes();
    if (!options_.on_gpu) return std::midpoint(peak, rank.memory_bytes);  // Others share a host.
    // A model that could be restarted with its old memory still in the pools should stay so.
    const int64_t half = rank.memory_bytes / 2;
    return options_.driver_pools_memory && peak <= half ? half : rank.memory_bytes;
  }

  // Sets what follows from the shards, whatever the size of the KV cache.
  void Configure(Plan& plan) const {
    model::EngineConfig engine = options_.engine;
    if (int32_t& drafts = engine.speculation.max_drafts; model_.drafter)  // It makes no more.
      drafts = static_cast<int32_t>(std::min<int64_t>(drafts, model_.drafter->block));
    engine.max_num_seqs = options_.max_num_seqs.value_or(engine.max_num_seqs);
    engine.max_num_batched_tokens =
        options_.max_num_batched_tokens.value_or(engine.max_num_batched_tokens);
    engine.least_overlapped_rows = LeastOverlappedRows(model_, options_);
    engine.activation_dtype = model::ActivationDType(model_, engine, options_.layout());
    engine.shortcut_reach = model::Shortcut::Of(model_).value_or(model::Shortcut{}).reach;
    plan.engine = engine;
    plan.page_bytes = 0;
    for (const RankPlan& rank : plan.ranks) {
      const auto parts = model::PartsOf({model_, rank.shard, engine, options_.layout()});
      plan.page_bytes = std::max(plan.page_bytes, model::BytesPerPage(parts));
      const std::optional<int64_t> pages = model::SnapshotPages(parts);
      plan.engine.prefix_cache &= pages.has_value();
      plan.engine.snapshot_pages = std::max(plan.engine.snapshot_pages, pages.value_or(0));
    }
    if (!plan.engine.prefix_cache) plan.engine.snapshot_pages = 0;
  }

  void RaiseStep(Plan& plan) const {
    int64_t& tokens = plan.engine.max_num_batched_tokens;
    const int64_t usual = std::exchange(tokens, kMostAutomaticStep);
    const int64_t pages = Pages(plan, std::min(longest_, kContextBeforeLargeSteps));
    while (tokens > usual && !Fits(plan, pages)) tokens /= 2;
    tokens = std::max(tokens, usual);
  }

  // As far as it costs no context.
  void RaiseSequences(Plan& plan) const {
    const int64_t usual = plan.engine.max_num_seqs;
    const auto gib = static_cast<uint64_t>(std::ranges::min(memory_) / kGiB);
    int64_t& sequences = plan.engine.max_num_seqs;
    sequences = std::min(static_cast<int64_t>(std::bit_ceil(gib)), kMostAutomaticSeqs);
    while (sequences > usual && !Fits(plan, Pages(plan, longest_))) sequences /= 2;
    sequences = std::max(sequences, usual);
  }

  Plan Split(std::span<const double> shares) const {
    Plan plan{.placement = options_.placement};
    for (model::Shard& shard :
         SplitModel(model_, options_.placement, shares, options_.engine.exact)) {
      const size_t r = plan.ranks.size();
      const model::Footprint weights{.weight_bytes =
                                         model::WeightBytesOf(model_, shard, options_.layout())};
      plan.ranks.push_back({std::move(shard), weights, memory_[r], speeds_[r]});
    }
    Configure(plan);
    return plan;
  }

  // Leaves the plan with a KV cache of that size.
  bool Fits(Plan& plan, int64_t pages) const {
    model::EngineConfig& engine = plan.engine;
    engine.max_model_len = std::min(longest_, pages * kPageTokens);
    engine.cache_pages = pages;
    for (RankPlan& rank : plan.ranks) {
      rank.footprint = model::FootprintOf({model_, rank.shard, plan.engine, options_.layout()},
                                          rank.footprint.weight_bytes);
    }
    return plan.fits();
  }

  // The most pages up to `most` that fit, or `least`, which is not tried.
  int64_t MostThatFit(Plan& plan, int64_t least, int64_t most) const {
    for (int64_t trial = most; least < most; trial = (least + most + 1) / 2) {
      if (Fits(plan, trial)) {
        least = trial;
      } else {
        most = trial - 1;
      }
    }
    return least;
  }

  // Until a useful KV cache fits, takes from the ranks that `plan` overfills and gives to the
  // others by their speed.
  std::optional<Plan> BySpeedWithinMemory(Plan plan) const {
    const int64_t tokens = std::min(longest_, kUsefulContext);
    std::vector<double> caps(memory_.size(), 1);
    std::vector<double> shares = CappedShares(speeds_, caps);
    for (int round = 0; !Fits(plan, Pages(plan, tokens)); ++round) {
      if (round == kSpeedRounds || SpareBytes(plan) < 0) return std::nullopt;
      const double margin = std::ldexp(0.002, round);
      for (size_t r = 0; r < caps.size(); ++r) {
        if (plan.ranks[r].shortfall_bytes() == 0) continue;
        caps[r] = shares[r] * Headroom(plan.ranks[r]) * (1 - margin);
      }
      if (Sum(caps) <= 1) return std::nullopt;
      shares = CappedShares(speeds_, caps);
      plan = Split(shares);
    }
    return plan;
  }

  // Fills all ranks to the same degree, whatever their speed and the size of the KV cache.
  Plan ByMemory() const {
    std::vector<double> shares;
    shares.reserve(memory_.size());
    for (const int64_t bytes : memory_) shares.push_back(std::max(static_cast<double>(bytes), 1.0));
    std::optional<Plan> best;
    for (int round = 0; round < kMemoryRounds; ++round) {
      Plan plan = Split(shares);
      Fits(plan, 1);
      if (!best || LeastHeadroom(plan) > LeastHeadroom(*best)) best = plan;
      for (size_t r = 0; r < shares.size(); ++r) shares[r] *= Headroom(plan.ranks[r]);
    }
    return std::move(*best);
  }

  // These do not depend on the KV cache that is asked for, so a size that fits one is never
  // refused.
  std::vector<Plan> Fallbacks(Plan by_speed) const {
    std::vector<Plan> plans;
    plans.push_back(std::move(by_speed));
    if (Alike()) return plans;
    PlanOptions unasked = options_;
    unasked.max_model_len = unasked.cache_tokens = unasked.cache_bytes = std::nullopt;
    const Planner planner(model_, unasked, memory_, speeds_);
    if (std::optional<Plan> capped = planner.BySpeedWithinMemory(plans.front())) {
      plans.push_back(std::move(*capped));
    }
    plans.push_back(planner.ByMemory());
    return plans;
  }

  const model::ModelDescription& model_;
  const PlanOptions& options_;
  std::span<const int64_t> memory_;
  std::vector<double> speeds_;
  int64_t longest_;
};

// The most cells that exact mode adds up in any one sum.
int64_t MostCells(const model::ModelDescription& model) {
  int64_t cells = 0;
  for (const auto& [attention, experts] : model.layers) {
    cells = std::max({cells, attention.heads,
                      experts.router.top_k * DivideUp(experts.channels, kExpertCell) +
                          DivideUp(experts.shared_channels, kExpertCell)});
  }
  return cells;
}

void CheckDrafter(const model::DraftModel& drafter, const PlanOptions& options) {
  const Speculation& asked = options.engine.speculation;
  if (asked.needs_drafter() && asked.method != drafter.method) {
    throw InputError(
        "This model's drafter is not of that kind. Give --speculative-config the method {}.",
        drafter.is_mtp() ? "mtp" : "dspark");
  }
  if (!drafter.is_mtp() && options.max_num_batched_tokens.value_or(INT64_MAX) <= drafter.block) {
    throw InputError("--max-num-batched-tokens is {}, too few for a block of {} drafts. Raise it.",
                     *options.max_num_batched_tokens, drafter.block);
  }
}

}  // namespace

const RankPlan& Plan::shortest() const {
  return *std::ranges::max_element(ranks, {}, &RankPlan::shortfall_bytes);
}

std::vector<int64_t> Plan::memory() const {
  std::vector<int64_t> memory(ranks.size());
  std::ranges::transform(ranks, memory.begin(), &RankPlan::memory_bytes);
  return memory;
}

std::vector<double> Plan::speeds() const {
  std::vector<double> speeds(ranks.size());
  std::ranges::transform(ranks, speeds.begin(), &RankPlan::speed);
  return speeds;
}

void CheckPlanOptions(const model::ModelDescription& model, const PlanOptions& options) {
  if (options.max_model_len > model.max_positions) {
    throw InputError("--max-model-len is {}, but the model has only {} positions. Lower it.",
                     *options.max_model_len, model.max_positions);
  }
  if (options.cache_tokens && options.max_model_len > options.cache_tokens) {
    throw InputError("--kv-cache-tokens is {}, too few for one sequence of {}. Raise it.",
                     *options.cache_tokens, *options.max_model_len);
  }
  if (options.cache_tokens && options.cache_bytes)
    throw InputError("--kv-cache-tokens and --kv-cache-memory-bytes say the same. Give only one.");
  if (options.engine.exact && MostCells(model) >= kMaxCells) {
    throw InputError("This model's layers are too wide for exact sums. Leave out --exact.");
  }
  if (model.drafter) CheckDrafter(*model.drafter, options);
}

void CheckCacheBytes(const PlanOptions& options, const Plan& plan) {
  if (options.max_model_len <= plan.engine.max_model_len) return;
  throw InputError(
      "--kv-cache-memory-bytes holds {} tokens, too few for one sequence of {}. Raise it to {}.",
      plan.engine.max_model_len, *options.max_model_len,
      DivideUp(*options.max_model_len, kPageTokens) * plan.page_bytes);
}

bool IsCramped(const model::ModelDescription& model, const PlanOptions& options, const Plan& plan) {
  return !options.max_model_len && !options.cache_tokens && !options.cache_bytes &&
         plan.engine.max_model_len < std::min(model.max_positions, kUsefulContext);
}

Plan MakePlan(const model::ModelDescription& model, const PlanOptions& options,
              std::span<const int64_t> memory, std::span<const double> speeds) {
  CheckPlanOptions(model, options);
  return Planner(model, options, memory, speeds).Choose();
}

Plan ResizeCache(const model::ModelDescription& model, const PlanOptions& options, Plan plan) {
  const std::vector<int64_t> memory = plan.memory();
  return Planner(model, options, memory, {}).Sized(std::move(plan));
}

int64_t MostCacheTokens(const model::ModelDescription& model, const PlanOptions& options,
                        const Plan& plan, int64_t most) {
  const std::vector<int64_t> memory = plan.memory();
  const Planner planner(model, options, memory, plan.speeds());
  return std::min(most, kPageTokens * planner.MostPages(DivideUp(most, kPageTokens)));
}

}  // namespace ringlet::coordinator
