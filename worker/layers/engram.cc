#include "worker/layers/engram.h"

#include <array>

namespace ringlet::worker {
namespace {

// For a step's rows. It is under the links' default deadline, so that a slow disk is named as the
// cause.
constexpr auto kReadTimeout = std::chrono::seconds(20);

}  // namespace

EngramMemory::Table::Table(const LayerContext& context, size_t index, const PartBuffers& buffers)
    : layer(context.model.engram->layers[index]),
      hashing(context.model.engram->hashing[index]),
      format(model::TableRowsOf(context.model.tensors[context.model.engram->tables[index]])),
      store(context.weights.checkpoint().PlanesOf(context.model.engram->tables[index]),
            hashing.rows(), std::min(hashing.rows(), model::Engram::kCacheRows),
            context.engine.max_num_batched_tokens * std::ssize(hashing.primes)),
      wanted(buffers.HostSpan<int64_t>("wanted")),
      arrived(buffers.HostSpan<std::byte>("arrived")),
      await_arrival(
          [this, pulse = context.pulse] { store.Wait(Clock::now() + kReadTimeout, pulse); }),
      uploaded(buffers.Span<std::byte>("uploaded")),
      rows(buffers.Rows("rows")),
      projection{context.weights.MatrixOf(model::Role::kEngramProjection, layer),
                 buffers.Rows("keys_and_value")},
      query_weight(context.weights.VectorOf(model::Role::kEngramQueryWeight, layer)),
      key_weight(context.weights.VectorOf(model::Role::kEngramKeyWeight, layer)) {}

EngramMemory::EngramMemory(const LayerContext& context)
    : backend_(context.backend),
      engram_(*context.model.engram),
      epsilon_(context.model.norm_epsilon),
      token_map_(context.token_map.begin(), context.token_map.end()),
      history_(context.memory.Of(model::PartKind::kEngram).Rows<int32_t>("history")) {
  const auto valid = [&](int32_t token) { return token >= 0 && token < engram_.mapped_vocabulary; };
  if (std::ssize(token_map_) != context.model.vocabulary ||
      !std::ranges::all_of(token_map_, valid)) {
    throw Error("The coordinator's token map is not this model's. Please report this.");
  }
  for (int64_t i = 0; i < std::ssize(engram_.layers); ++i)
    tables_.emplace_back(context, i, context.memory.Of(model::PartKind::kEngram, i));
}

void EngramMemory::Address(const kernels::TokenRow& row, const Table& table,
                           std::span<int64_t> numbers) const {
  std::array<int32_t, model::kMaxNgram> ngram = {token_map_[row.token]};
  const size_t length = table.hashing.multipliers.size();
  for (size_t back = 1; back < length; ++back) {
    const int64_t position = row.position - static_cast<int64_t>(back);
    ngram[back] = position < 0 ? token_map_[engram_.pad_token]
                               : history_.Row(row.slot)[position % history_.cols];
  }
  table.hashing.RowsOf(std::span(ngram).first(length), numbers);
}

void EngramMemory::Request(std::span<const kernels::TokenRow> rows) {
  const size_t each = engram_.rows_per_token();
  for (size_t r = 0; r < rows.size(); ++r) {
    for (Table& table : tables_) Address(rows[r], table, table.wanted.subspan(r * each, each));
    history_.Row(rows[r].slot)[rows[r].position % history_.cols] = token_map_[rows[r].token];
  }
  for (Table& table : tables_) {
    table.store.Request(table.wanted.first(rows.size() * each),
                        table.arrived.first(rows.size() * each * table.format.bytes()));
  }
}

void EngramMemory::Expect(const kernels::TokenRow& row) {
  for (Table& table : tables_) {
    const std::span numbers = table.wanted.first(engram_.rows_per_token());
    Address(row, table, numbers);
    table.store.Prefetch(numbers);
  }
}

void EngramMemory::AddTo(int64_t layer, Matrix<float> residual) {
  const auto table = std::ranges::find(tables_, layer, &Table::layer);
  if (table == tables_.end()) return;
  backend_.AwaitHost(table->await_arrival);
  const int64_t rows = residual.rows * engram_.rows_per_token();
  backend_.Upload(table->uploaded, table->arrived.first(rows * table->format.bytes()));

  backend_.DequantizeRows(table->uploaded.data, table->format,
                          Shaped(table->rows.Flat(), rows, engram_.head_dim));
  const Matrix<float> memory = table->projection.Run(backend_, table->rows.Top(residual.rows));
  backend_.EngramGate(residual, memory, table->query_weight, table->key_weight, epsilon_);
}

}  // namespace ringlet::worker
