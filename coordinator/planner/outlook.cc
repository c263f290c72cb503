#include "coordinator/planner/outlook.h"

#include <algorithm>

#include "model/work.h"

namespace ringlet::coordinator {

int64_t LongestContext(const model::ModelDescription& model, PlanOptions options,
                       const Plan& plan) {
  options.max_model_len.reset();
  return std::max(plan.fits() ? plan.engine.max_model_len : 0,
                  MostCacheTokens(model, options, plan, model.max_positions));
}

std::optional<Plan> PlanAfterLoss(const model::ModelDescription& model, const PlanOptions& options,
                                  const Plan& plan) {
  if (plan.ranks.size() == 1) return std::nullopt;
  std::vector<int64_t> memory = plan.memory();
  std::vector<double> speeds = plan.speeds();
  const auto lost = std::ranges::max_element(memory) - memory.begin();
  memory.erase(memory.begin() + lost);
  speeds.erase(speeds.begin() + lost);
  return MakePlan(model, options, memory, speeds);
}

DecodeCeiling EstimateDecode(const model::ModelDescription& model, const Plan& plan,
                             const Links& links) {
  DecodeCeiling ceiling;
  for (const RankPlan& rank : plan.ranks) {
    ceiling.bytes.push_back(model::DecodeBytesOf(model, rank.shard));
    ceiling.memory_seconds =
        std::max(ceiling.memory_seconds, static_cast<double>(ceiling.bytes.back()) / rank.speed);
  }
  if (plan.ranks.size() == 1) return ceiling;
  ceiling.all_reduces = model::WorkOf(model).all_reduces_per_token;
  ceiling.hops = links.switchless ? std::ssize(plan.ranks) / 2 : 1;
  ceiling.link_seconds =
      static_cast<double>(ceiling.all_reduces * ceiling.hops) * links.hop_seconds;
  return ceiling;
}

}  // namespace ringlet::coordinator
