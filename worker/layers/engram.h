#pragma once

#include <deque>
#include <vector>

#include "model/engram/row_store.h"
#include "worker/layers/sublayer.h"

namespace ringlet::worker {

// A model's Engram tables, which stay on disk. Each rank reads the sub-tables that it was dealt,
// and the ranks then sum their rows. A row's address depends on tokens alone, so reads start when a
// token is known and are waited for only by the layer that needs them.
class EngramMemory {
 public:
  explicit EngramMemory(const LayerContext& context);
  EngramMemory(const EngramMemory&) = delete;
  EngramMemory& operator=(const EngramMemory&) = delete;
  ~EngramMemory() { backend_.Settle(); }

  // Starts the reads for prompt tokens that a later step will bring. Any thread may call it.
  void Prefetch(std::span<const int32_t> tokens, int64_t position);

  // Enqueues the start of a step's reads.
  void Request(DeviceSpan<const kernels::TokenRow> rows);

  bool Precedes(int64_t sublayer) const {
    return sublayer % 2 == 0 && std::ranges::count(engram_.layers, sublayer / 2) > 0;
  }

  // Brings this rank's part of the batch's rows to the device. The step fails if the table cannot
  // be read in time.
  void Receive(int64_t layer, const Batch& batch);
  // Sums the parts for the rows' owners, with collectives alone.
  void Gather(int64_t layer, const Batch& batch);
  // `residual` has the rank's own rows. If that is all of them, this does the two above first.
  void AddTo(int64_t layer, const Batch& batch, Matrix<float> residual);

  int64_t reads() const;  // Of the disk, so far.

 private:
  struct Table {
    Table(const LayerContext& context, size_t index);

    int64_t layer;
    const model::EngramHashing& hashing;
    quant::RowFormat format;
    std::optional<model::RowStore> store;  // Unset in a dry run.
    kernels::EngramHash hash;
    std::span<int64_t> wanted;
    int64_t* wanted_count;
    std::span<std::byte> arrived;  // For each token, every sub-table's row. Others' stay zero.
    std::function<void()> await_arrival;
    kernels::Weight projection;
    DeviceSpan<const float> query_weight;
    DeviceSpan<const float> key_weight;
    // With a filter, the keys and the value have a matrix each.
    kernels::LinearGroups projections;
    DeviceSpan<const float> filter_norm;
    kernels::ShortConv filter;
  };

  void StartReads();
  void AddFiltered(const Table& table, const Batch& batch, Matrix<float> residual) const;
  Table& TableOf(int64_t layer) { return *std::ranges::find(tables_, layer, &Table::layer); }
  Matrix<std::byte> PackedRows(const Table& table, const Batch& batch) const;

  kernels::Backend& backend_;
  const model::Engram& engram_;
  Extent<SubTables> own_;
  float epsilon_;
  std::vector<int32_t> token_map_;
  std::function<void()> start_reads_ = [this] { StartReads(); };
  std::deque<Table> tables_;
  std::byte* packed_;
  DeviceSpan<float> rows_;
  DeviceSpan<float> keys_and_value_;
  Matrix<float> filter_inputs_;
  int64_t hidden_;
};

}  // namespace ringlet::worker
