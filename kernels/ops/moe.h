#pragma once

#include <cstdint>
#include <span>

#include "kernels/ops/glu.h"
#include "kernels/ops/op.h"
#include "kernels/ops/router.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/tuned_format.h"
#include "kernels/ops/views.h"

namespace ringlet::kernels {

struct RouterInputs {
  Matrix<const float> logits;    // [rows, routed experts]; no columns for a dense MLP.
  DeviceSpan<const float> bias;  // Added to the scores for the top-k alone. It may be empty.
  // [vocabulary, top-k]. Unless it is empty, it selects the experts, by the tokens of `rows`.
  DeviceSpan<const int32_t> table;
  DeviceSpan<const TokenRow> rows;  // It may be empty if the table is, and none is idle.
  // For each row, or empty. Their sigmoids are then the shared expert's weights.
  DeviceSpan<const float> shared_logits;
};

// A step's tokens, grouped by expert: expert e has assignments [offsets[e], offsets[e + 1]), by
// rising row.
struct Routing {
  struct Assignment {
    int32_t expert = 0;
    int32_t row = 0;
    float weight = 0;
  };

  DeviceSpan<int32_t> offsets;         // [experts + 1]
  DeviceSpan<Assignment> assignments;  // [rows * experts per token]
  DeviceSpan<Assignment> scratch;      // As long: by row, and then notes for ExpertsDown.
  DeviceSpan<int64_t> totals;          // [experts] or empty. Each one's tokens are added to it.
};

// A rank's channels of one expert; there may be none.
struct Expert {
  Weight gate;  // [channels, hidden]
  Weight up;    // [channels, hidden]
  Weight down;  // [hidden, channels]
};

struct ExpertTable : DeviceSpan<const Expert> {
  ExpertTable() = default;
  // `on_device` is a copy of `on_host`.
  ExpertTable(std::span<const Expert> on_host, DeviceSpan<const Expert> on_device,
              bool last_is_shared = false)
      : DeviceSpan(on_device), has_shared(last_is_shared) {
    for (int e = 0; e < std::ssize(on_host); ++e) {
      const auto& [gate, up, down] = on_host[e];
      const TunedFormat format = TunedFormatOf(gate);
      const bool alike = TunedFormatOf(up) == format && TunedFormatOf(down) == format;
      if (gate.rows > 0) formats.Add(e, alike ? format : TunedFormat::kNone);
    }
  }

  TableFormats formats;
  bool has_shared = false;  // The last expert takes each token once.
};

// Routing, and the experts' grouped GEMMs.
struct MoeOps : virtual OpTable {
  // Gives each row router.experts_per_token() experts and their weights, the lower index winning a
  // tie. The choices' `row` is unspecified.
  Op<void(const Router& router, const RouterInputs& inputs,
          DeviceSpan<Routing::Assignment> choices)>
      SelectExperts{this, "SelectExperts"};

  // From such choices, in routing.scratch, to the rest of it. Folds them into `digest` [1].
  Op<void(const Router& router, const Routing& routing, DeviceSpan<uint64_t> digest)> GroupByExpert{
      this, "GroupByExpert"};

  // hidden[a] = glu(gate * x[row], up * x[row]) for each assignment a. hidden.cols is at least the
  // widest expert's channels; the columns past an expert's own are for ExpertsDown alone. Neither
  // is of 16 bits unless every matrix TakesRoundedInputs.
  Op<void(TypedInput x, const Routing& routing, const ExpertTable& experts, Glu glu,
          TypedOutput hidden)>
      ExpertsUp{this, "ExpertsUp"};

  // y[row] = the sum over its assignments a, in a fixed order, of weight * down * hidden[a].
  Op<void(TypedInput hidden, const Routing& routing, const ExpertTable& experts, Matrix<float> y)>
      ExpertsDown{this, "ExpertsDown"};

  // Exact mode's ExpertsDown. As LinearCells, with a term for each kExpertCell channels of each
  // assignment.
  Op<void(TypedInput hidden, const Routing& routing, const ExpertTable& experts,
          Matrix<int64_t> sums)>
      ExpertsDownCells{this, "ExpertsDownCells"};
};

}  // namespace ringlet::kernels
