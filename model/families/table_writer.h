#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/description.h"

namespace ringlet::model {

// A tensor's names after its prefix, the published one first. Checkpoints may put "model." before
// any of them.
using Names = std::vector<std::string>;

// Where checkpoints keep a layer's feed-forward block.
struct ExpertNames {
  // Of a module, before its ".weight".
  using Projections = std::array<std::string_view, 3>;  // Gate, up and down.
  static constexpr Projections kSpelledOut = {"gate_proj", "up_proj", "down_proj"};
  static constexpr Projections kNumbered = {"w1", "w3", "w2"};

  struct Modules {
    std::string_view prefix;  // For routed experts, the expert's number follows it.
    Projections projections = kSpelledOut;
  };
  struct Stacked {
    std::string_view gate_up;  // [experts, 2 * channels, hidden], the gate's rows first
    std::string_view down;     // [experts, hidden, channels]
  };

  Names routers;
  Precision router_precision = Precision::kPlain;
  Names biases;
  Names tables;
  std::vector<Modules> separate;
  std::vector<Stacked> stacked;
  std::vector<Modules> shared;
  Names shared_gates;
  std::string latent;  // The prefix of the projections round latent experts.
};

// Adds the tensors that share a prefix: one layer's, or the model's own. A reference that it
// returns lasts until the next addition.
class TableWriter {
 public:
  explicit TableWriter(ModelDescription& model, int64_t layer = 0, std::string prefix = "")
      : model_(model), layer_(layer), prefix_(std::move(prefix)) {}

  const ModelDescription& model() const { return model_; }
  int64_t number() const { return layer_; }
  const Layer& layer() const { return model_.layers[layer_]; }

  TensorSpec& AddVector(Role role, const Names& names, const std::vector<int64_t>& shape,
                        Split split = {}, Precision precision = Precision::kPlain);
  TensorSpec& AddMatrix(Role role, const Names& names, int64_t rows, int64_t cols, Split split = {},
                        Precision precision = Precision::kLinear);
  // An RMSNorm of the kind that the model has throughout.
  TensorSpec& AddNorm(Role role, const Names& names, int64_t size, Split split = {});
  // For the tensor that was added last.
  void AddSpelling(std::string_view name, std::vector<int64_t> shape, int64_t first_row = 0);

  void AddExperts(const ExpertNames& names);
  void AddEmbedding(const Names& names);
  void AddHead(const Names& names);  // Unless it is tied.

 private:
  void AddExpert(int64_t expert, const std::vector<ExpertNames::Modules>& modules,
                 const std::string& number, const std::vector<ExpertNames::Stacked>& stacked);

  ModelDescription& model_;
  int64_t layer_;
  std::string prefix_;
};

}  // namespace ringlet::model
