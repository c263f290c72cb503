#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "kernels/ops/backend.h"
#include "model/checkpoint/checkpoint.h"
#include "transport/abort_signal.h"

namespace ringlet::worker {

// A rank's share of every tensor, on its device.
class ShardWeights {
 public:
  // Called about once a second, with the share of the weights that is in place.
  using Progress = std::function<void(double share)>;

  // Streams the shard's extents through a few small buffers, on threads of its own. Throws
  // InputError for a damaged tensor.
  ShardWeights(kernels::Backend& backend, const model::Checkpoint& checkpoint,
               const model::Shard& shard, const transport::AbortSignal& abort,
               const Progress& progress = {});
  // Only the shapes, for a dry run.
  ShardWeights(const model::ModelDescription& model, const model::Shard& shard);

  // After that, gives the matrices and the vectors memory, which must outlive this.
  void Place(
      const std::function<std::byte*(const model::TensorSpec&, const kernels::Weight&)>& matrix,
      const std::function<const float*(const model::TensorSpec&, int64_t size)>& vector);
  // The same weights on the device, for a dry run.
  ShardWeights WithoutTables() const;

  // Empty if the model has no such tensor.
  kernels::Weight MatrixOf(model::Role role, int64_t layer = 0, int64_t index = 0) const;
  DeviceSpan<const float> VectorOf(model::Role role, int64_t layer = 0, int64_t index = 0) const;
  DeviceSpan<const int32_t> IndicesOf(model::Role role, int64_t layer) const;

  // Where an Engram table lies, with the scales of the shard's sub-tables in the host's memory.
  // There are no planes in a dry run.
  std::vector<model::RowPlane> PlanesOf(size_t table) const;
  int64_t host_bytes() const { return host_bytes_; }

  const model::ModelDescription& model() const { return model_; }
  // The extents, and the short gaps between their rows.
  int64_t bytes_read() const { return bytes_read_; }

 private:
  using Key = std::tuple<model::Role, int64_t, int64_t>;

  void KeepScales(const model::Shard& shard, const transport::AbortSignal& abort);

  const model::ModelDescription& model_;
  const model::Checkpoint* checkpoint_ = nullptr;
  std::map<size_t, model::RowPlane> scales_;  // By table.
  int64_t host_bytes_ = 0;
  std::map<Key, kernels::Weight> matrices_;
  std::map<Key, DeviceSpan<const float>> vectors_;
  std::map<Key, DeviceSpan<const int32_t>> indices_;
  int64_t bytes_read_ = 0;
};

}  // namespace ringlet::worker
