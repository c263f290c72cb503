#include "worker/layers/engram.h"

#include <algorithm>
#include <numeric>

namespace ringlet::worker {
namespace {

// For a step's rows. It is under the links' default deadline, so that a slow disk is named as the
// cause.
constexpr auto kReadTimeout = std::chrono::seconds(20);

std::vector<kernels::SubTable> SubTablesOf(const model::Engram& engram, size_t table,
                                           Extent<SubTables> own) {
  std::vector<kernels::SubTable> sub_tables;
  for (int64_t k = own.begin; k < own.end; ++k) {
    const auto rows = engram.RowsOf(table, {k, k + 1});
    sub_tables.push_back({rows.begin, rows.size(), 2 + k / engram.hashing[table].heads});
  }
  return sub_tables;
}

}  // namespace

EngramMemory::Table::Table(const LayerContext& context, size_t index)
    : layer(context.model.engram->layers[index]),
      hashing(context.model.engram->hashing[index]),
      format(model::TableRowsOf(context.model.tensors[context.model.engram->tables[index]])),
      await_arrival(
          [this, pulse = context.pulse] { store->Wait(Clock::now() + kReadTimeout, pulse); }),
      projection(context.weights.MatrixOf(model::Role::kEngramProjection, layer)),
      query_weight(context.weights.VectorOf(model::Role::kEngramQueryWeight, layer)),
      key_weight(context.weights.VectorOf(model::Role::kEngramKeyWeight, layer)) {
  const model::Engram& engram = *context.model.engram;
  const Extent<SubTables> own = context.shard.engram;
  const PartBuffers& buffers =
      context.memory.Of(model::PartKind::kEngram, static_cast<int64_t>(index));
  hash = {buffers.Span<int32_t>("token_map"),
          engram.pad_token,
          buffers.Fill("multipliers", hashing.multipliers),
          buffers.Fill("sub_tables", SubTablesOf(engram, index, own)),
          buffers.Rows<int32_t>("history"),
          engram.pad_restarts};
  if (engram.filter_taps > 0) {
    const std::vector<kernels::LinearGroup> groups = {
        {projection},
        {context.weights.MatrixOf(model::Role::kEngramValue, layer), 0, projection.rows}};
    projections = {groups, buffers.Fill("projections", groups)};
    filter_norm = context.weights.VectorOf(model::Role::kEngramFilterNorm, layer);
    filter = {{{projection.rows},
               engram.KeptFilterInputs(context.engine),
               buffers.Bytes("kept_filter_inputs")},
              context.weights.VectorOf(model::Role::kEngramFilter, layer),
              engram.filter_taps,
              engram.filter_dilation()};
  }
  wanted = buffers.HostSpan<int64_t>("wanted");
  wanted_count = buffers.HostSpan<int64_t>("wanted_count").data();
  arrived = buffers.HostSpan<std::byte>("arrived");
  const std::vector<model::RowPlane> planes = context.weights.PlanesOf(index);
  if (planes.empty()) return;
  store.emplace(planes, hashing.rows(),
                std::min(engram.RowsOf(index, own).size(), model::Engram::kCacheRows),
                std::ssize(wanted));
}

EngramMemory::EngramMemory(const LayerContext& context)
    : backend_(context.backend),
      engram_(*context.model.engram),
      own_(context.shard.engram),
      epsilon_(context.model.norm_epsilon),
      token_map_(context.token_map.begin(), context.token_map.end()),
      hidden_(context.model.hidden) {
  const auto valid = [&](int32_t token) { return token >= 0 && token < engram_.mapped_vocabulary; };
  if (engram_.mapped_vocabulary == 0) {
    token_map_.resize(context.model.vocabulary);
    std::iota(token_map_.begin(), token_map_.end(), 0);
  } else if (std::ssize(token_map_) != context.model.vocabulary ||
             !std::ranges::all_of(token_map_, valid)) {
    throw Error("The coordinator's token map is not this model's. Please report this.");
  }
  const PartBuffers& shared = context.memory.Of(model::PartKind::kEngram);
  shared.Fill("token_map", token_map_);
  packed_ = shared.Bytes("engram_packed");
  rows_ = shared.Span("engram_rows");
  keys_and_value_ = shared.Span("keys_and_value");
  filter_inputs_ = shared.Rows("normed_streams");
  for (size_t i = 0; i < engram_.layers.size(); ++i) tables_.emplace_back(context, i);
}

// The first few tokens of a later chunk are left out, as their n-grams reach into the one before.
void EngramMemory::Prefetch(std::span<const int32_t> tokens, int64_t position) {
  const auto known = [&](int32_t token) { return token >= 0 && token < std::ssize(token_map_); };
  if (tokens.empty() || !std::ranges::all_of(tokens, known)) return;
  std::vector<int64_t> numbers(engram_.rows_per_token());
  for (Table& table : tables_) {
    std::vector<int32_t> ngram(table.hashing.multipliers.size(), token_map_[engram_.pad_token]);
    std::vector<int64_t> hints;
    for (size_t i = 0; i < tokens.size(); ++i) {
      std::shift_right(ngram.begin(), ngram.end(), 1);
      ngram.front() = token_map_[tokens[i]];
      if (engram_.pad_restarts && ngram[1] == engram_.pad_token)
        std::fill(ngram.begin() + 1, ngram.end(), engram_.pad_token);
      if (position > 0 && i + 1 < ngram.size()) continue;
      table.hashing.RowsOf(ngram, numbers);
      hints.insert(hints.end(), numbers.begin() + own_.begin, numbers.begin() + own_.end);
    }
    table.store->Prefetch(hints);
  }
}

void EngramMemory::Request(DeviceSpan<const kernels::TokenRow> rows) {
  for (Table& table : tables_)
    backend_.AddressEngram(table.hash, rows, table.wanted.data(), table.wanted_count);
  backend_.CallHost(start_reads_);
}

void EngramMemory::StartReads() {
  for (Table& table : tables_) {
    const int64_t bytes = table.format.bytes();
    table.store->Request(table.wanted.first(*table.wanted_count),
                         table.arrived.subspan(own_.begin * bytes), own_.size(),
                         (engram_.rows_per_token() - own_.size()) * bytes);
  }
}

Matrix<std::byte> EngramMemory::PackedRows(const Table& table, const Batch& batch) const {
  return batch.Of(Matrix<std::byte>{packed_, 0, engram_.rows_per_token() * table.format.bytes()});
}

void EngramMemory::Receive(int64_t layer, const Batch& batch) {
  const Table& table = TableOf(layer);
  if (batch.first_row == 0) backend_.AwaitHost(table.await_arrival);
  const Matrix<std::byte> packed = PackedRows(table, batch);
  backend_.CopyBytes(packed.data, table.arrived.data() + batch.first_row * packed.cols,
                     packed.Flat().size);
}

void EngramMemory::Gather(int64_t layer, const Batch& batch) {
  const Matrix<std::byte> packed = PackedRows(TableOf(layer), batch);
  SumForOwners(
      batch,
      DeviceSpan<int64_t>{reinterpret_cast<int64_t*>(packed.data), DivideUp(packed.Flat().size, 8)},
      batch.share * packed.cols / 8);
}

void EngramMemory::AddTo(int64_t layer, const Batch& batch, Matrix<float> residual) {
  if (batch.share == 0) {  // Only now has the last sum closed.
    Receive(layer, batch);
    Gather(layer, batch);
  }
  const Table& table = TableOf(layer);
  const Matrix<std::byte> packed = PackedRows(table, batch);

  const bool filters = engram_.filter_taps > 0;
  for (int64_t first = 0; first < residual.rows; first += model::Engram::kBandRows) {
    const int64_t count = std::min(model::Engram::kBandRows, residual.rows - first);
    backend_.DequantizeRows(batch.Own(packed).Row(first), table.format,
                            Shaped(rows_, count * engram_.rows_per_token(), engram_.head_dim));
    const Matrix<float> rows = Shaped(rows_, count, table.projection.cols);
    if (table.hashing.scale != 1) backend_.TakeColumns(rows, table.hashing.scale, rows);
    const Matrix<float> memory = Shaped(keys_and_value_, count, residual.cols + hidden_);
    filters ? backend_.GroupedLinear(rows, table.projections, memory)
            : backend_.Linear(rows, table.projection, {}, 1, memory);
    backend_.EngramGate(residual.Slice(first, count), memory, table.query_weight, table.key_weight,
                        epsilon_);
    if (!filters) continue;
    backend_.NormStreams(memory, hidden_, table.filter_norm, epsilon_,
                         batch.OwnOf(filter_inputs_).Slice(first, count), 0);
  }
  if (filters) AddFiltered(table, batch, residual);
}

// A row's filter reads rows that other ranks own.
void EngramMemory::AddFiltered(const Table& table, const Batch& batch,
                               Matrix<float> residual) const {
  const Matrix<float> inputs = batch.Of(filter_inputs_);
  batch.Share(inputs);
  kernels::ShortConv filter = table.filter;
  filter.inputs.fresh = reinterpret_cast<std::byte*>(inputs.data);
  backend_.AddConvolved(filter, batch.rows, batch.own_rows().data - batch.rows.data, residual);
  if (filter.inputs.kept > 0) backend_.WriteWindow(filter.inputs, batch.rows);
}

int64_t EngramMemory::reads() const {
  int64_t reads = 0;
  for (const Table& table : tables_) reads += table.store->reads();
  return reads;
}

}  // namespace ringlet::worker
