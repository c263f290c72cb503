#include "kernels/check/trials.h"

#include <numeric>
#include <set>

#include "core/units.h"
#include "kernels/ops/rules/kv_cache.h"

namespace ringlet::kernels {
namespace {

constexpr int64_t kComparedRows = 256;  // At each end.
constexpr int64_t kMostDecodedRows = 16;

// Builds one trial.
class Stand {
 public:
  Stand(Backend& backend, int64_t rows, int64_t calls) : rig_{backend}, rows_(rows) {
    trial_.weight = static_cast<double>(calls) / static_cast<double>(rows);
    trial_.decodes = rows <= kMostDecodedRows;
  }

  Rig& rig() { return rig_; }

  // Neighbouring groups have different scales. A prompt's values are exact in FP8, so that a kernel
  // which rounds them is held to the same tolerance as any other.
  TypedOutput Input(DType dtype, int64_t rows, int64_t cols) {
    const int64_t count = rows * cols;
    std::vector<uint16_t> pool(std::min<int64_t>(count, 32 * 8191));
    for (size_t i = 0; const float value : rig_.Next(std::ssize(pool))) {
      const float coarse = quant::kE4m3.of[quant::FloatToE4m3(value)];
      pool[i] =
          FloatToBf16(std::ldexp(trial_.decodes ? value : coarse, -static_cast<int>(i / 32 % 3)));
      ++i;
    }
    Backend& backend = rig_.backend;
    const DeviceSpan<uint16_t> source = backend.Allocate<uint16_t>(count);
    for (int64_t at = 0; at < count; at += std::ssize(pool))
      backend.Upload(source.Slice(at, count - at),
                     std::span(pool).first(std::min(count - at, std::ssize(pool))));
    backend.Synchronize();
    const Matrix<float> wide = Shaped(backend.Allocate<float>(count), rows, cols);
    const TypedOutput x = dtype == DType::kF32 ? wide : Allocate(dtype, rows, cols);
    cleared_.push_back(x);
    makers_.emplace_back([=, &backend] {
      backend.WidenBf16(source.data, wide.Flat());
      if (dtype != DType::kF32)
        backend.NarrowToBf16(wide.Flat(), reinterpret_cast<uint16_t*>(x.data));
    });
    return x;
  }

  TypedOutput Output(DType dtype, int64_t rows, int64_t cols) {
    cleared_.push_back(Allocate(dtype, rows, cols));
    return outputs_.emplace_back(cleared_.back());
  }
  Matrix<float> Output(int64_t cols) { return Output(DType::kF32, rows_, cols).As<float>(); }

  // The last rows of one sequence of `tokens`, whose pages are in reverse.
  std::pair<DeviceSpan<TokenRow>, Matrix<int32_t>> Sequence(int64_t tokens, int64_t rows) {
    std::vector<TokenRow> host(rows);
    for (int64_t i = 0; i < rows; ++i) host[i].position = static_cast<int32_t>(tokens - rows + i);
    std::vector<int32_t> pages(DivideUp(tokens, kPageTokens));
    std::iota(pages.rbegin(), pages.rend(), 0);
    return {rig_.backend.Store<TokenRow>(host),
            Shaped(rig_.backend.Store<int32_t>(pages), 1, std::ssize(pages))};
  }

  std::byte* Packed(const quant::RowFormat& format, Matrix<const float> values) const {
    std::byte* packed = rig_.backend.AllocateBytes(values.rows * format.bytes());
    if (values.cols > 0) rig_.backend.QuantizeRows(values, format, packed);
    return packed;
  }

  // For each row, as many of the first `among` ids as fit, evenly spread.
  Matrix<ScoredIndex> Spread(int64_t cols, int64_t among) {
    std::vector<ScoredIndex> ids(rows_ * cols);
    const int64_t count = std::min(cols, among);
    for (int64_t i = 0; i < rows_ * count; ++i)
      ids[i / count * cols + i % count].id =
          static_cast<int32_t>((i % count * among + i / count % among) / count);
    return Shaped(rig_.backend.Store<ScoredIndex>(ids), rows_, cols);
  }

  Trial Finish(int64_t copies, std::function<void(int64_t)> run) {
    trial_.copies = copies;
    trial_.run = std::move(run);
    trial_.prepare = [&backend = rig_.backend, cleared = cleared_, makers = makers_] {
      for (const TypedOutput& y : cleared) backend.Zero(y.As<std::byte>().Flat());
      for (const auto& make : makers) make();
    };
    trial_.read = [rig = rig_, outputs = outputs_] {
      Trial::Rows rows;
      for (const TypedOutput& y : outputs) {
        const int64_t head = std::min(y.rows, kComparedRows);
        const int64_t tail = std::min(y.rows - head, kComparedRows);
        Append(rig, y.Top(head), rows);
        Append(rig, y.Slice(y.rows - tail, tail), rows);
      }
      return rows;
    };
    return trial_;
  }

 private:
  TypedOutput Allocate(DType dtype, int64_t rows, int64_t cols) const {
    return {dtype, rig_.backend.AllocateBytes(rows * cols * BytesOf(dtype)), rows, cols};
  }

  static void Append(const Rig& rig, TypedOutput y, Trial::Rows& rows) {
    const std::vector<std::byte> bytes = rig.Fetch(y.As<std::byte>().Flat());
    for (int64_t r = 0; r < y.rows; ++r) {
      Floats& row = rows.emplace_back(y.cols);
      for (int64_t i = 0; i < y.cols; ++i)
        row[i] = LoadElement(y.dtype, bytes.data(), r * y.cols + i);
    }
  }

  Rig rig_;
  int64_t rows_;
  Trial trial_;
  std::vector<TypedOutput> cleared_;
  std::vector<TypedOutput> outputs_;
  std::vector<std::function<void()>> makers_;
};

Routing RoutingFor(const Rig& rig, const Router& router, int64_t routed, int64_t rows) {
  return rig.RoutingFor(routed + (router.shared_expert || !router.routes() ? 1 : 0),
                        rows * router.experts_per_token());
}

// Another order of summing may turn a near tie. So the fused routing is compared with what Route
// makes of the same logits, and a difference spoils the result.
Trial RouterTrial(Stand& stand, const Workload::Dense& dense, const LinearJob& job) {
  Backend& backend = stand.rig().backend;
  const Router router = *dense.router;
  const Routing routing = RoutingFor(stand.rig(), router, job.y.cols, job.y.rows);
  const DeviceSpan<uint64_t> digest = backend.Allocate<uint64_t>(1);
  Trial trial = stand.Finish(std::ssize(dense.copies), [=, &backend, &dense](int64_t copy) {
    backend.LinearAndRoute({.x = job.x, .weight = dense.copies[copy].front().weight, .y = job.y},
                           router, {job.y}, routing, digest);
  });
  trial.read = [=, rig = stand.rig(), logits = trial.read] {
    const auto routed = [&] {
      Floats all;
      for (const auto& [expert, row, weight] : rig.Fetch(routing.assignments))
        all.insert(all.end(), {static_cast<float>(expert), static_cast<float>(row), weight});
      for (const int32_t offset : rig.Fetch(routing.offsets))
        all.push_back(static_cast<float>(offset));
      return all;
    };
    const Floats fused = routed();
    rig.backend.Route(router, {job.y}, routing, digest);
    Trial::Rows rows = logits();
    rows.push_back({fused == routed() ? 0 : kNan});
    return rows;
  };
  return trial;
}

Trial MakeTrial(Backend& backend, const Workload::Dense& dense, int64_t rows) {
  rows = std::min(rows, dense.most_rows);
  Stand stand(backend, rows, std::ssize(dense.copies));
  std::vector<LinearJob> jobs = dense.copies.front();
  std::map<std::pair<DType, int64_t>, TypedInput> inputs;
  for (LinearJob& job : jobs) {
    TypedInput& x = inputs[{job.x.dtype, job.weight.cols}];
    job.x = x = x.data != nullptr ? x : stand.Input(job.x.dtype, rows, job.weight.cols);
    job.bias = stand.rig().Vector(job.bias.size > 0 ? job.weight.rows : 0);
    job.y = stand.Output(job.weight.rows);
  }
  if (dense.router) return RouterTrial(stand, dense, jobs.front());
  return stand.Finish(std::ssize(dense.copies), [=, &backend, &dense](int64_t copy) mutable {
    for (size_t i = 0; i < jobs.size(); ++i) jobs[i].weight = dense.copies[copy][i].weight;
    backend.Linears(jobs);
  });
}

Trial MakeTrial(Backend& backend, const Workload::Grouped& grouped, int64_t rows) {
  Stand stand(backend, rows, std::ssize(grouped.copies));
  const Matrix<float> x = stand.Input(DType::kF32, rows, grouped.inputs).As<float>();
  const TypedOutput y = stand.Output(grouped.y.dtype, rows, grouped.y.cols);
  std::vector<LinearGroups> tables;
  tables.reserve(grouped.copies.size());
  for (const auto& groups : grouped.copies) tables.push_back(stand.rig().Groups(groups));
  return stand.Finish(std::ssize(tables),
                      [=, &backend](int64_t copy) { backend.GroupedLinear(x, tables[copy], y); });
}

// ExpertsDown has inputs of its own, so that it does not compound ExpertsUp's rounding.
Trial MakeTrial(Backend& backend, const Workload::Experts& experts, int64_t rows) {
  Stand stand(backend, rows, std::ssize(experts.copies));
  const Router& router = experts.router;
  const auto count = std::ssize(experts.copies.front());
  const int64_t routed = router.routes() ? count - (router.shared_expert ? 1 : 0) : 0;
  const Routing routing = RoutingFor(stand.rig(), router, routed, rows);
  backend.Route(router, {stand.rig().Input(rows, routed)}, routing, backend.Allocate<uint64_t>(1));
  const TypedOutput x = stand.Input(experts.x.dtype, rows, experts.x.cols);
  const DType dtype = experts.hidden.dtype;
  const int64_t channels = experts.hidden.cols;
  const TypedOutput made = stand.Output(dtype, routing.assignments.size, channels);
  const TypedOutput given = stand.Input(dtype, made.rows, channels);
  const Matrix<float> y = stand.Output(x.cols);
  std::vector<ExpertTable> tables;
  tables.reserve(experts.copies.size());
  for (const auto& copy : experts.copies)
    tables.push_back(stand.rig().Experts(copy, router.shared_expert));
  return stand.Finish(std::ssize(tables), [=, &backend, glu = experts.glu](int64_t copy) {
    backend.ExpertsUp(x, routing, tables[copy], glu, made);
    backend.ExpertsDown(given, routing, tables[copy], y);
  });
}

int64_t PackedRowsIn(const CompressedKv& cache, Matrix<int32_t> pages) {
  return cache.ratio == 0 ? 0 : pages.cols * CompressedRowsPerPage(cache.ratio);
}

Trial MakeTrial(Backend& backend, const Workload::Mla& mla, int64_t rows, int64_t tokens) {
  Stand stand(backend, rows, mla.calls);
  Rig& rig = stand.rig();
  const auto [step, pages] = stand.Sequence(tokens, rows);
  MlaKv kv = mla.kv;
  const auto packed = [&](const quant::RowFormat& format, int64_t count) {
    return stand.Packed(format, rig.Input(count, format.width));
  };
  kv.block = 1;
  kv.recent.windows = packed(kv.recent.format, kv.recent.kept);
  kv.recent.fresh = packed(kv.recent.format, rows);
  kv.compressed.data = packed(kv.compressed.format, PackedRowsIn(kv.compressed, pages));
  kv.selection = stand.Spread(
      kv.selection.cols,
      VisibleCompressedRows(kv.compressed, {.position = static_cast<int32_t>(tokens - rows)}));
  const Matrix<float> queries = stand.Input(DType::kF32, rows, mla.heads * kv.width).As<float>();
  const DeviceSpan<float> sinks = rig.Vector(mla.heads);
  const Matrix<float> y = stand.Output(mla.heads * kv.value_width);
  return stand.Finish(1, [=, &backend, step = step, pages = pages](int64_t) {
    backend.MlaAttention(queries, kv, sinks, 0.5F, step, pages, y);
  });
}

Trial MakeTrial(Backend& backend, const Workload::Paged& paged, int64_t rows, int64_t tokens) {
  Stand stand(backend, rows, paged.calls);
  const auto [all, pages] = stand.Sequence(tokens, tokens);
  KvCache cache = backend.AllocateCache(paged.cache.format, pages.cols, paged.cache.heads);
  cache.selection = stand.Spread(paged.cache.selection.cols, tokens - rows + 1);
  const Matrix<float> keys = stand.rig().Input(tokens, cache.heads * cache.format.width);
  backend.WriteKvCache(keys, stand.rig().Input(tokens, keys.cols), all, pages, cache);
  const int64_t width = paged.heads.queries.size() * cache.format.width;
  const Matrix<float> queries = stand.Input(DType::kF32, rows, width).As<float>();
  const Matrix<float> y = stand.Output(width);
  return stand.Finish(
      1, [=, &backend, heads = paged.heads, step = all.Slice(tokens - rows, rows), pages = pages](
             int64_t) { backend.PagedAttention(queries, heads, 0.5F, step, pages, cache, y); });
}

// Whole numbers give exact scores and many ties, so the ids must be equal.
Trial MakeTrial(Backend& backend, const Workload::Index& index, int64_t rows, int64_t tokens) {
  Stand stand(backend, rows, index.calls);
  Rig& rig = stand.rig();
  const auto [step, pages] = stand.Sequence(tokens, rows);
  Indexer indexer = index.indexer;
  const quant::RowFormat& format = indexer.keys.format;
  indexer.keys.data =
      stand.Packed(format, rig.WholeNumbers(PackedRowsIn(indexer.keys, pages), format.width));
  indexer.queries = rig.WholeNumbers(rows, indexer.queries.cols);
  indexer.weights = rig.WholeNumbers(rows, indexer.weights.cols);
  indexer.blocks =
      stand.Spread(indexer.blocks.cols, DivideUp(tokens / indexer.keys.ratio, indexer.block_size));
  const Matrix<ScoredIndex> selection = stand.Spread(index.top_k, 0);
  Trial trial = stand.Finish(1, [=, &backend, step = step, pages = pages](int64_t) {
    backend.IndexerTopK(indexer, step, pages, selection);
  });
  trial.exact = true;
  trial.prepare = [=, &backend] {
    backend.Zero(selection.Flat());
    if (indexer.pool == PoolUse::kMakes) backend.Zero(indexer.blocks.Flat());
  };
  trial.read = [=] {
    Trial::Rows ids(1);
    for (const Matrix<ScoredIndex> lists : {selection, indexer.blocks}) {
      for (const ScoredIndex& kept : rig.Fetch(lists.Flat()))
        ids[0].push_back(static_cast<float>(kept.id));
    }
    return ids;
  };
  return trial;
}

}  // namespace

std::vector<TrialMaker> TrialsOf(const Workload& workload, KernelSlot slot, int multiprocessors) {
  std::vector<TrialMaker> makers;
  const auto add = [&](const auto& shapes, std::initializer_list<int64_t> counts, auto... tokens) {
    std::set<int64_t> distinct;
    for (const int64_t rows : counts)
      distinct.insert(std::min({rows, workload.most_rows, tokens...}));
    for (const auto& entry : shapes) {
      for (const int64_t rows : distinct) {
        makers.emplace_back([&shape = entry.second, rows, tokens...](Backend& backend) {
          return MakeTrial(backend, shape, rows, tokens...);
        });
      }
    }
  };
  const int64_t prompt = PromptRows(multiprocessors);
  const int64_t chunk = std::min<int64_t>(prompt, 333);
  const int64_t context = std::min<int64_t>(workload.most_tokens, 100 * int64_t{multiprocessors});
  const int64_t few = std::min<int64_t>(chunk, 35 + 2 * int64_t{multiprocessors});
  switch (slot) {
    case KernelSlot::kDenseDecode:
      add(workload.dense, {1, 6, kMostDecodedRows});
      add(workload.grouped, {1, 6, kMostDecodedRows});
      break;
    case KernelSlot::kExpertsDecode:
      add(workload.experts, {1, 6, kMostDecodedRows});
      break;
    case KernelSlot::kDensePrefill:
      add(workload.dense, {chunk, prompt});
      add(workload.grouped, {chunk, prompt});
      break;
    case KernelSlot::kExpertsPrefill:
      add(workload.experts, {chunk, prompt});
      break;
    case KernelSlot::kAttention:
      add(workload.mla, {1, 6, few}, context);
      add(workload.paged, {1, 6, few}, context);
      break;
    case KernelSlot::kIndexer:
      add(workload.index, {1, 6, few}, std::min(workload.most_tokens, 8 * context));
      break;
    case KernelSlot::kLaunch:
      add(workload.dense, {1});
      add(workload.grouped, {1});
      add(workload.experts, {1});
      add(workload.mla, {1}, context);
      add(workload.paged, {1}, context);
      add(workload.index, {1}, context);
      break;
  }
  return makers;
}

// In each row, no value may be off by 2^-6 of the largest, nor all together by 2^-7 of their norm.
double TrialError(const Trial& trial, const Trial::Rows& got, const Trial::Rows& expected) {
  if (trial.exact) return got == expected ? 0 : INFINITY;
  double worst = 0;
  for (size_t r = 0; r < expected.size(); ++r) {
    double largest = 0;
    double largest_error = 0;
    double squares = 0;
    double squared_errors = 0;
    for (size_t i = 0; i < expected[r].size(); ++i) {
      const double value = expected[r][i];
      const double error = std::fabs(got[r][i] - value);
      if (!std::isfinite(error)) return INFINITY;
      largest = std::max(largest, std::fabs(value));
      largest_error = std::max(largest_error, error);
      squares += value * value;
      squared_errors += error * error;
    }
    if (largest_error == 0) continue;
    worst =
        std::max({worst, 64 * largest_error / largest, 128 * std::sqrt(squared_errors / squares)});
  }
  return worst;
}

}  // namespace ringlet::kernels
