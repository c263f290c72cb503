#include "model/families/table_writer.h"

#include <numeric>

namespace ringlet::model {

TensorSpec& TableWriter::AddVector(Role role, const Names& names, const std::vector<int64_t>& shape,
                                   Split split, Precision precision) {
  const int64_t size = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  TensorSpec& tensor = AddMatrix(role, {}, size, 1, split, precision);
  tensor.holding = Holding::kVector;
  for (const std::string& name : names) AddSpelling(name, shape);
  return tensor;
}

TensorSpec& TableWriter::AddMatrix(Role role, const Names& names, int64_t rows, int64_t cols,
                                   Split split, Precision precision) {
  model_.tensors.push_back({.role = role,
                            .layer = layer_,
                            .rows = rows,
                            .cols = cols,
                            .precision = precision,
                            .split = split});
  for (const std::string& name : names) AddSpelling(name, {rows, cols});
  return model_.tensors.back();
}

TensorSpec& TableWriter::AddNorm(Role role, const Names& names, int64_t size, Split split) {
  TensorSpec& norm = AddVector(role, names, {size}, split);
  norm.less_one = model_.zero_centred_norms;
  return norm;
}

void TableWriter::AddSpelling(std::string_view name, std::vector<int64_t> shape,
                              int64_t first_row) {
  model_.tensors.back().spellings.push_back(
      {prefix_ + std::string(name), std::move(shape), first_row});
}

void TableWriter::AddExperts(const ExpertNames& names) {
  const ExpertsBlock& block = layer().experts;
  if (!block.router.routes()) return AddExpert(0, {{"mlp."}}, "", {});
  AddMatrix(Role::kRouter, names.routers, block.experts, model_.hidden, {}, names.router_precision);
  if (block.router_bias) {
    AddVector(Role::kRouterBias, names.biases, {block.experts}, {}, Precision::kF32);
  }
  if (block.hashed) {
    AddVector(Role::kRouterTable, names.tables, {model_.vocabulary, block.router.top_k}).holding =
        Holding::kIndices;
  }
  for (int64_t e = 0; e < block.experts; ++e) {
    AddExpert(e, names.separate, std::to_string(e) + ".", names.stacked);
  }
  if (block.router.shared_expert) AddExpert(block.experts, names.shared, "", {});
  if (block.gated_shared)
    AddMatrix(Role::kSharedGate, names.shared_gates, 1, model_.hidden, {}, Precision::kPlain);
  if (block.latent == 0) return;
  AddMatrix(Role::kLatentDown, {names.latent + "down_proj.weight"}, block.latent, model_.hidden, {},
            Precision::kPlain);
  AddNorm(Role::kLatentNorm, {names.latent + "norm.weight"}, block.latent);
  AddMatrix(Role::kLatentUp, {names.latent + "up_proj.weight"}, model_.hidden, block.latent, {},
            Precision::kPlain);
}

void TableWriter::AddExpert(int64_t expert, const std::vector<ExpertNames::Modules>& modules,
                            const std::string& number,
                            const std::vector<ExpertNames::Stacked>& stacked) {
  const ExpertsBlock& block = layer().experts;
  const int64_t channels = block.ChannelsOf(expert);
  const int64_t width = block.latent > 0 && expert < block.experts ? block.latent : model_.hidden;
  constexpr std::array kRoles = {Role::kGate, Role::kUp, Role::kDown};
  for (int64_t i = 0; i < std::ssize(kRoles); ++i) {
    const bool down = kRoles[i] == Role::kDown;
    const int64_t rows = down ? width : channels;
    const int64_t cols = down ? channels : width;
    AddMatrix(kRoles[i], {}, rows, cols, {Split::Axis::kChannels, down},
              number.empty() ? Precision::kLinear : Precision::kRoutedExpert)
        .index = expert;
    for (const auto& [prefix, projections] : modules) {
      AddSpelling(std::string(prefix).append(number).append(projections[i]).append(".weight"),
                  {rows, cols});
    }
    for (const ExpertNames::Stacked& stack : stacked) {
      if (down) {
        AddSpelling(stack.down, {block.experts, rows, cols}, expert * rows);
      } else {
        AddSpelling(stack.gate_up, {block.experts, 2 * rows, cols}, (2 * expert + i) * rows);
      }
    }
  }
}

void TableWriter::AddEmbedding(const Names& names) {
  AddMatrix(Role::kEmbedding, names, model_.vocabulary, model_.hidden, {Split::Axis::kVocabulary},
            Precision::kPlain);
}

void TableWriter::AddHead(const Names& names) {
  if (model_.tied_head) return;
  AddMatrix(Role::kHead, names, model_.vocabulary, model_.hidden, {Split::Axis::kVocabulary},
            Precision::kPlain);
}

}  // namespace ringlet::model
