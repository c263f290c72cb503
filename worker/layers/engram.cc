#include "worker/layers/engram.h"

#include <array>

namespace ringlet::worker {
namespace {

constexpr int64_t kHistory = WindowRows(model::kMaxNgram);
// For a step's rows. It is under the links' default deadline, so that a slow disk is named as the
// cause.
constexpr auto kReadTimeout = std::chrono::seconds(20);

}  // namespace

EngramMemory::Table::Table(const SublayerParts& parts, size_t index)
    : layer(parts.model.engram->layers[index]),
      hashing(parts.model.engram->hashing[index]),
      format(model::TableRowsOf(parts.model.tensors[parts.model.engram->tables[index]])),
      store(parts.weights.checkpoint().PlanesOf(parts.model.engram->tables[index]), hashing.rows(),
            std::min(hashing.rows(), model::kEngramCacheRows),
            parts.engine.max_num_batched_tokens * std::ssize(hashing.primes)),
      wanted(parts.engine.max_num_batched_tokens * hashing.primes.size()),
      arrived(parts.backend.AllocateHostBytes(std::ssize(wanted) * format.bytes())),
      await_arrival(
          [this, pulse = parts.pulse] { store.Wait(Clock::now() + kReadTimeout, pulse); }),
      uploaded(parts.backend.Allocate<std::byte>(std::ssize(arrived))),
      projection(parts.weights.MatrixOf(model::Role::kEngramProjection, layer)),
      query_weight(parts.weights.VectorOf(model::Role::kEngramQueryWeight, layer)),
      key_weight(parts.weights.VectorOf(model::Role::kEngramKeyWeight, layer)) {}

EngramMemory::EngramMemory(const SublayerParts& parts)
    : backend_(parts.backend),
      engram_(*parts.model.engram),
      epsilon_(parts.model.norm_epsilon),
      token_map_(parts.token_map.begin(), parts.token_map.end()),
      history_(parts.engine.slots_and_snapshots() * kHistory) {
  const auto valid = [&](int32_t token) { return token >= 0 && token < engram_.mapped_vocabulary; };
  if (std::ssize(token_map_) != parts.model.vocabulary || !std::ranges::all_of(token_map_, valid)) {
    throw Error("The coordinator's token map is not this model's. Please report this.");
  }
  for (size_t i = 0; i < engram_.layers.size(); ++i) tables_.emplace_back(parts, i);
}

void EngramMemory::Address(const kernels::TokenRow& row, const Table& table,
                           std::span<int64_t> numbers) const {
  std::array<int32_t, model::kMaxNgram> ngram = {token_map_[row.token]};
  const size_t length = table.hashing.multipliers.size();
  for (size_t back = 1; back < length; ++back) {
    const int64_t position = row.position - static_cast<int64_t>(back);
    ngram[back] = position < 0 ? token_map_[engram_.pad_token]
                               : history_[row.slot * kHistory + position % kHistory];
  }
  table.hashing.RowsOf(std::span(ngram).first(length), numbers);
}

void EngramMemory::Request(std::span<const kernels::TokenRow> rows) {
  const size_t each = engram_.rows_per_token();
  for (size_t r = 0; r < rows.size(); ++r) {
    for (Table& table : tables_)
      Address(rows[r], table, std::span(table.wanted).subspan(r * each, each));
    history_[rows[r].slot * kHistory + rows[r].position % kHistory] = token_map_[rows[r].token];
  }
  for (Table& table : tables_) {
    table.store.Request(std::span(table.wanted).first(rows.size() * each),
                        table.arrived.first(rows.size() * each * table.format.bytes()));
  }
}

void EngramMemory::Expect(const kernels::TokenRow& row) {
  for (Table& table : tables_) {
    const std::span numbers = std::span(table.wanted).first(engram_.rows_per_token());
    Address(row, table, numbers);
    table.store.Prefetch(numbers);
  }
}

void EngramMemory::CopySlot(int64_t from, int64_t to) {
  std::copy_n(&history_[from * kHistory], kHistory, &history_[to * kHistory]);
}

void EngramMemory::AddTo(const Batch& batch, int64_t layer, Matrix<float> residual) {
  const auto table = std::ranges::find(tables_, layer, &Table::layer);
  if (table == tables_.end()) return;
  backend_.AwaitHost(table->await_arrival);
  const int64_t rows = residual.rows * engram_.rows_per_token();
  backend_.Upload(table->uploaded, table->arrived.first(rows * table->format.bytes()));

  Scratch scratch(backend_, batch);
  const Matrix<float> values = scratch.Take(rows, engram_.head_dim);
  backend_.DequantizeRows(table->uploaded.data, table->format, values);
  const Matrix<float> memory =
      scratch.Linear({values.data, residual.rows, table->projection.cols}, table->projection);
  backend_.EngramGate(residual, memory, table->query_weight, table->key_weight, epsilon_);
}

}  // namespace ringlet::worker
