#include "worker/layers/reducer.h"

#include "core/units.h"

namespace ringlet::worker {
namespace {

class FloatReducer final : public Reducer {
 public:
  FloatReducer(kernels::Backend& backend, Collective& collective)
      : backend_(backend), collective_(collective) {}

  void Linear(Matrix<const float> x, const kernels::Weight& weight, int64_t,
              Matrix<float> update) const override {
    backend_.Linear(x, weight, {}, 1, update);
  }
  void ExpertsDown(Matrix<const float> hidden, const kernels::Routing& routing,
                   DeviceSpan<const kernels::Expert> experts, Matrix<float> update) const override {
    backend_.ExpertsDown(hidden, routing, experts, update);
  }
  void Sum(Matrix<float> update) const override { collective_.AllReduce(update.Flat()); }
  void Gather(DeviceSpan<float> values) const override { collective_.AllReduce(values); }

 private:
  kernels::Backend& backend_;
  Collective& collective_;
};

// Each cell lies on one rank and is summed there in a fixed order. From then on all is integers.
class ExactReducer final : public Reducer {
 public:
  ExactReducer(kernels::Backend& backend, Collective& collective, Matrix<int64_t> sums)
      : backend_(backend), collective_(collective), sums_(sums) {
    backend.KeepInvariant();
  }

  void Linear(Matrix<const float> x, const kernels::Weight& weight, int64_t stride,
              Matrix<float> update) const override {
    backend_.LinearCells(x, weight, quant::CellOf(weight.format, stride), sums_.Top(update.rows));
  }
  void ExpertsDown(Matrix<const float> hidden, const kernels::Routing& routing,
                   DeviceSpan<const kernels::Expert> experts, Matrix<float> update) const override {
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
  kernels::Backend& backend_;
  Collective& collective_;
  Matrix<int64_t> sums_;
};

}  // namespace

std::unique_ptr<Reducer> MakeFloatReducer(kernels::Backend& backend, Collective& collective) {
  return std::make_unique<FloatReducer>(backend, collective);
}

std::unique_ptr<Reducer> MakeExactReducer(kernels::Backend& backend, Collective& collective,
                                          Matrix<int64_t> sums) {
  return std::make_unique<ExactReducer>(backend, collective, sums);
}

}  // namespace ringlet::worker
