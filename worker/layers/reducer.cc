#include "worker/layers/reducer.h"

#include "core/units.h"

namespace ringlet::worker {
namespace {

// A short sum is left open: the GEMM publishes it, and whoever takes the update adds it up.
class FloatReducer final : public Reducer {
 public:
  explicit FloatReducer(kernels::Backend& backend) : backend_(backend) {}

  void Linear(const Batch& batch, kernels::TypedInput x, const kernels::Weight& weight, int64_t,
              Matrix<float> update) override {
    Open(batch, update) ? backend_.LinearAndPublish(x, weight, update, *open_)
                        : backend_.Linear(x, weight, {}, 1, update);
  }
  void ExpertsDown(const Batch& batch, kernels::TypedInput hidden, const kernels::Routing& routing,
                   const kernels::ExpertTable& experts, Matrix<float> update) override {
    Open(batch, update) ? backend_.ExpertsDownAndPublish(hidden, routing, experts, update, *open_)
                        : backend_.ExpertsDown(hidden, routing, experts, update);
  }
  void Sum(const Batch& batch, Matrix<float> update) override {
    if (open_ == nullptr) Gather(batch, update);
  }
  kernels::Update Collect(const Batch& batch, Matrix<float> update) override {
    return {batch.Own(update), open_};
  }
  void Gather(const Batch& batch, Matrix<float> values) override {
    SumForOwners(batch, values.Flat(), batch.share * values.cols);
  }

 private:
  bool Open(const Batch& batch, Matrix<float> update) {
    open_ = batch.share == 0 ? batch.collective->Open(update.Flat().size) : nullptr;
    return open_ != nullptr;
  }

  kernels::Backend& backend_;
  const kernels::OpenSum* open_ = nullptr;
};

// Each cell lies on one rank and is summed there in a fixed order. From then on all is integers.
class ExactReducer final : public Reducer {
 public:
  ExactReducer(kernels::Backend& backend, Matrix<int64_t> sums) : backend_(backend), sums_(sums) {
    backend.KeepInvariant();
  }

  void Linear(const Batch& batch, kernels::TypedInput x, const kernels::Weight& weight,
              int64_t stride, Matrix<float>) override {
    backend_.LinearCells(x, weight, quant::CellOf(weight.format, stride), batch.Of(sums_));
  }
  void ExpertsDown(const Batch& batch, kernels::TypedInput hidden, const kernels::Routing& routing,
                   const kernels::ExpertTable& experts, Matrix<float>) override {
    backend_.ExpertsDownCells(hidden, routing, experts, batch.Of(sums_));
  }
  void Sum(const Batch& batch, Matrix<float>) override {
    SumForOwners(batch, batch.Of(sums_).Flat(), batch.share * sums_.cols);
  }
  kernels::Update Collect(const Batch& batch, Matrix<float> update) override {
    backend_.WidenSums(batch.OwnOf(sums_), batch.Own(update));
    return {batch.Own(update)};
  }
  void Gather(const Batch& batch, Matrix<float> values) override {
    const DeviceSpan<int64_t> pairs{reinterpret_cast<int64_t*>(values.data),
                                    DivideUp(values.Flat().size, 2)};
    SumForOwners(batch, pairs, batch.share * values.cols / 2);
  }

 private:
  kernels::Backend& backend_;
  Matrix<int64_t> sums_;
};

}  // namespace

std::unique_ptr<Reducer> MakeFloatReducer(kernels::Backend& backend) {
  return std::make_unique<FloatReducer>(backend);
}

std::unique_ptr<Reducer> MakeExactReducer(kernels::Backend& backend, Matrix<int64_t> sums) {
  return std::make_unique<ExactReducer>(backend, sums);
}

}  // namespace ringlet::worker
