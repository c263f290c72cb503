#pragma once

#include <span>
#include <vector>

#include "model/description.h"
#include "model/shard.h"

namespace ringlet::coordinator {

enum class Placement {
  kStriped,  // Every expert is split, and the spare units rotate from expert to expert.
  kWhole,    // Each routed expert lives on one rank.
};

// Gives each rank whole units of every axis, in proportion to its positive entry in `shares`. This
// is the only place that divides a model among ranks. For exact mode, it cuts no cell of a sum.
std::vector<model::Shard> SplitModel(const model::ModelDescription& model, Placement placement,
                                     std::span<const double> shares, bool exact = false);

}  // namespace ringlet::coordinator
