#include "worker/epilogue.h"

namespace ringlet {
namespace {

class FloatEpilogue final : public Epilogue {
 public:
  FloatEpilogue(Backend& backend, Collective& collective)
      : backend_(backend), collective_(collective) {}

  void Project(Matrix<const float> x, const Weight& weight, int64_t,
               Matrix<float> update) const override {
    backend_.Project(x, weight, {}, 1, update);
  }
  void ExpertsDown(Matrix<const float> hidden, const Routing& routing,
                   DeviceSpan<const Expert> experts, Matrix<float> update) const override {
    backend_.ExpertsDown(hidden, routing, experts, update);
  }
  void Sum(Matrix<float> update) const override { collective_.AllReduce(update.Flat()); }
  void Gather(DeviceSpan<float> values) const override { collective_.AllReduce(values); }

 private:
  Backend& backend_;
  Collective& collective_;
};

// Each cell lies on one rank and is summed there in a fixed order. From then on all is integers.
class ExactEpilogue final : public Epilogue {
 public:
  ExactEpilogue(Backend& backend, Collective& collective, int64_t rows, int64_t hidden)
      : backend_(backend),
        collective_(collective),
        sums_(Shaped(backend.Allocate<int64_t>(rows * (hidden + 1)), rows, hidden + 1)) {
    backend.KeepInvariant();
  }

  void Project(Matrix<const float> x, const Weight& weight, int64_t stride,
               Matrix<float> update) const override {
    backend_.ProjectCells(x, weight, CellOf(weight.format, stride), sums_.Top(update.rows));
  }
  void ExpertsDown(Matrix<const float> hidden, const Routing& routing,
                   DeviceSpan<const Expert> experts, Matrix<float> update) const override {
    backend_.ExpertsDownCells(hidden, routing, experts, sums_.Top(update.rows));
  }
  void Sum(Matrix<float> update) const override {
    collective_.AllReduce(sums_.Top(update.rows).Flat());
    backend_.WidenSums(sums_.Top(update.rows), update);
  }
  void Gather(DeviceSpan<float> values) const override {
    collective_.AllReduce(
        DeviceSpan<int64_t>{reinterpret_cast<int64_t*>(values.data), DivideUp(values.size, 2)});
  }

 private:
  Backend& backend_;
  Collective& collective_;
  Matrix<int64_t> sums_;
};

}  // namespace

std::unique_ptr<Epilogue> MakeEpilogue(Backend& backend, Collective& collective, int64_t hidden,
                                       const Capacity& capacity) {
  if (!capacity.exact) return std::make_unique<FloatEpilogue>(backend, collective);
  return std::make_unique<ExactEpilogue>(backend, collective, capacity.max_num_batched_tokens,
                                         hidden);
}

}  // namespace ringlet
