#include "kernels/ops/rules/routing.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/hash.h"
#include "kernels/host/host_backend.h"
#include "kernels/ops/rules/sampling.h"

namespace ringlet::kernels {
namespace {

using Assignment = Routing::Assignment;

// The top-k experts, the highest score first. Each assignment's weight is left as that score.
void SelectLargest(std::span<const float> merits, std::span<Assignment> assignments) {
  size_t filled = 0;
  for (int32_t expert = 0; expert < std::ssize(merits); ++expert) {
    size_t place = filled;
    for (; place > 0 && merits[expert] > assignments[place - 1].weight; --place) {
      if (place < assignments.size()) assignments[place] = assignments[place - 1];
    }
    if (place < assignments.size())
      assignments[place] = {.expert = expert, .weight = merits[expert]};
    filled = std::min(filled + 1, assignments.size());
  }
}

void RuleOutGroups(const Router& router, std::span<float> merits) {
  const int64_t size = std::ssize(merits) / router.groups;
  std::array<float, kMaxExperts> of_group;
  for (int64_t g = 0; g < router.groups; ++g) {
    std::array<Assignment, 2> best{};
    SelectLargest(merits.subspan(g * size, size), best);
    of_group[g] = best[0].weight + best[1].weight;
  }
  for (int64_t g = 0; g < router.groups; ++g) {
    if (!KeepsGroup(router, of_group.data(), g)) std::fill_n(&merits[g * size], size, kRuledOut);
  }
}

void TopKByScore(const Router& router, std::span<const float> logits, DeviceSpan<const float> bias,
                 std::span<Assignment> assignments) {
  std::array<float, kMaxExperts> storage;
  const std::span merits(storage.data(), logits.size());
  for (size_t e = 0; e < logits.size(); ++e) {
    merits[e] = ScoreOf(router.score, logits[e]) + (bias.size > 0 ? bias[e] : 0);
  }
  if (router.kept_groups < router.groups) RuleOutGroups(router, merits);
  SelectLargest(merits, assignments);
}

void SelectExperts(HostBackend&, const Router& router, const RouterInputs& inputs,
                   DeviceSpan<Assignment> choices) {
  const Matrix<const float> logits = inputs.logits;
  for (int32_t row = 0; row < logits.rows; ++row) {
    const std::span all(&choices[row * router.experts_per_token()], router.experts_per_token());
    all.back() = {.expert = static_cast<int32_t>(logits.cols), .weight = SharedWeight(inputs, row)};
    if (!router.routes()) continue;
    const std::span assignments = all.first(router.top_k);
    const int64_t source = RoutedAs(inputs, row);
    const std::span row_logits(logits.Row(source), logits.cols);
    if (inputs.table.size == 0) TopKByScore(router, row_logits, inputs.bias, assignments);
    for (int64_t p = 0; inputs.table.size > 0 && p < router.top_k; ++p)
      assignments[p].expert = ExpertByToken(router, inputs, source, p);
    const bool softmax = router.score == Router::Score::kSoftmax;
    const float largest = softmax ? std::ranges::max(row_logits) : 0;
    float all_odds = 0;
    if (softmax && !router.normalise) {
      for (const float logit : row_logits) all_odds += std::exp(logit - largest);
    }
    WeighAssignments(router, row_logits.data(), largest, all_odds, assignments.data());
  }
}

// A stable counting sort.
void GroupByExpert(HostBackend&, const Router& router, const Routing& routing,
                   DeviceSpan<uint64_t> digest) {
  int32_t* offsets = routing.offsets.data;
  std::fill_n(offsets, routing.offsets.size, 0);
  for (int64_t p = 0; p < routing.assignments.size; ++p) ++offsets[routing.scratch[p].expert];
  for (int64_t e = 0; e < routing.totals.size; ++e) routing.totals[e] += offsets[e];
  for (int64_t e = 1; e < routing.offsets.size; ++e) offsets[e] += offsets[e - 1];
  uint64_t folded = 0;
  for (int64_t p = routing.assignments.size; p-- > 0;) {
    const auto [expert, row, weight] = routing.scratch[p];
    routing.assignments[--offsets[expert]] = {
        expert, static_cast<int32_t>(p / router.experts_per_token()), weight};
    folded += DigestOfChoice(p, expert);
  }
  if (router.routes()) digest[0] = Mix(digest[0], folded);
}

}  // namespace

void BindRouting(HostBackend& host) {
  host.SelectExperts.Bind(SelectExperts, host);
  host.GroupByExpert.Bind(GroupByExpert, host);
}

}  // namespace ringlet::kernels
