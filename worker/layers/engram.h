#pragma once

#include <deque>
#include <vector>

#include "model/engram/row_store.h"
#include "worker/layers/linear.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// A model's Engram tables, which stay on this rank's own disk. A row's address depends on tokens
// alone, so reads start when a token is known and are waited for only by the layer that needs them.
class EngramMemory {
 public:
  explicit EngramMemory(const LayerContext& context);
  ~EngramMemory() { backend_.Settle(); }

  // Starts the reads for a step, whose rows have their tokens and positions.
  void Request(std::span<const kernels::TokenRow> rows);

  // Starts the reads for a token that a later step will probably bring.
  void Expect(const kernels::TokenRow& row);

  // Does nothing unless the layer has a table. The step fails if its rows cannot be read in time.
  void AddTo(int64_t layer, Matrix<float> residual);

 private:
  struct Table {
    Table(const LayerContext& context, size_t index, const PartBuffers& buffers);

    int64_t layer;
    const model::EngramHashing& hashing;
    quant::RowFormat format;
    model::RowStore store;
    std::span<int64_t> wanted;
    std::span<std::byte> arrived;
    std::function<void()> await_arrival;
    DeviceSpan<std::byte> uploaded;
    Matrix<float> rows;
    Linear projection;
    DeviceSpan<const float> query_weight;
    DeviceSpan<const float> key_weight;
  };

  // Writes the numbers of the rows of `table` that `row` reads.
  void Address(const kernels::TokenRow& row, const Table& table, std::span<int64_t> numbers) const;

  kernels::Backend& backend_;
  const model::Engram& engram_;
  float epsilon_;
  std::vector<int32_t> token_map_;
  Matrix<int32_t> history_;  // On the host. For each slot, a window of its last mapped tokens.
  std::deque<Table> tables_;
};

}  // namespace ringlet::worker
