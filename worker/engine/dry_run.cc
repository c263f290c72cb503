#include "worker/engine/dry_run.h"

#include <cmath>
#include <set>

#include "kernels/ops/rules/kv_cache.h"
#include "kernels/reference/reference_backend.h"
#include "worker/engine/model_runner.h"

namespace ringlet::worker {
namespace {

using kernels::TokenRow;

int64_t BytesIn(kernels::TypedInput x) { return x.rows * x.row_bytes(); }
int64_t BytesIn(Matrix<int64_t> sums) { return 8 * sums.Flat().size; }

template <class... Matrices>
double TotalBytes(const Matrices&... matrices) {
  return static_cast<double>((... + BytesIn(matrices)));
}

// Only uploads and the operations that it counts are run. The others are little work.
class CountingBackend final : public kernels::ReferenceBackend {
 public:
  explicit CountingBackend(StepCounts& counts) : counts_(counts) {
    CountGemms();
    CountAttention();
    CountRowOperations();
    Observe([this](std::string_view op, FunctionRef<void()> run) {
      if (op == "UploadBytes" || counted_.contains(op)) run();
    });
  }

 private:
  void Count(auto& op, const auto& count) {
    op.Bind(count);
    counted_.insert(op.name());
  }

  // `read` is the chance that the weight is read at all.
  static void AddGemm(const kernels::Weight& weight, double rows, double read,
                      StepCounts::Operation& operation) {
    operation.is_gemm = true;
    operation.flops += 2 * rows * static_cast<double>(weight.rows * weight.cols);
    if (rows == 0 || weight.rows * weight.cols == 0) return;
    operation.bytes +=
        read * static_cast<double>(quant::StoredBytes(weight.format, weight.rows, weight.cols));
  }

  StepCounts::Operation& Add(double flops, double bytes) {
    return counts_.operations.emplace_back(
        StepCounts::Operation{.flops = flops, .bytes = bytes, .name = called()});
  }

  void AddExperts(const kernels::ExpertTable& experts, int64_t rows, double activation_bytes,
                  std::initializer_list<kernels::Weight kernels::Expert::*> matrices) {
    StepCounts::Operation& operation = Add(0, activation_bytes);
    const int64_t routed = experts.size - (router_.shared_expert ? 1 : 0);
    for (int64_t e = 0; e < experts.size; ++e) {
      const double chance =
          e < routed ? static_cast<double>(router_.top_k) / static_cast<double>(routed) : 1;
      for (const auto matrix : matrices) {
        AddGemm(experts[e].*matrix, chance * static_cast<double>(rows),
                1 - std::pow(1 - chance, rows), operation);
      }
    }
  }

  void CountGemms() {
    const auto dense = [this](auto x, auto& weight, auto y) {
      AddGemm(weight, static_cast<double>(y.rows), 1, Add(0, TotalBytes(x.Top(y.rows), y)));
    };
    Count(Linear, [=](auto x, auto& weight, auto, float, auto y) { dense(x, weight, y); });
    Count(LinearCells, [=](auto x, auto& weight, int64_t, auto y) { dense(x, weight, y); });
    Count(GroupedLinear, [this](auto x, auto& groups, auto y) {
      StepCounts::Operation& operation = Add(0, TotalBytes(x, y));
      for (int64_t g = 0; g < groups.blocks.size; ++g)
        AddGemm(groups.blocks[g].weight, static_cast<double>(y.rows), 1, operation);
    });
    Count(GroupByExpert, [this](auto& router, auto&, auto) { router_ = router; });
    Count(ExpertsUp, [this](auto x, auto&, auto experts, auto, auto hidden) {
      AddExperts(experts, x.rows, TotalBytes(x, hidden),
                 {&kernels::Expert::gate, &kernels::Expert::up});
    });
    const auto down = [this](auto hidden, auto&, auto experts, auto y) {
      AddExperts(experts, y.rows, TotalBytes(hidden, y), {&kernels::Expert::down});
    };
    Count(ExpertsDown, down);
    Count(ExpertsDownCells, down);
  }

  static double KeysOf(DeviceSpan<const TokenRow> rows, int64_t count, const auto& keys_of_row) {
    int64_t keys = 0;
    for (int64_t r = 0; r < count; ++r) keys += keys_of_row(rows[r]);
    return static_cast<double>(keys);
  }

  void CountAttention() {
    Count(PagedAttention, [this](auto queries, auto&, float, auto rows, auto, auto& cache, auto y) {
      const int64_t most = cache.selection.cols > 0 ? cache.selection.cols : INT64_MAX;
      const double keys = KeysOf(rows, y.rows, [&](const TokenRow& row) {
        return std::min<int64_t>(row.position + 1, most);
      });
      Add(2 * keys * static_cast<double>(queries.cols + y.cols), TotalBytes(queries, y))
          .decode_bytes = keys * static_cast<double>(2 * cache.heads * cache.format.bytes());
    });
    Count(MlaAttention, [this](auto queries, auto& kv, auto, float, auto rows, auto, auto y) {
      const double keys = KeysOf(rows, y.rows, [&](const TokenRow& row) {
        const int64_t visible = VisibleCompressedRows(kv.compressed, row);
        return std::min<int64_t>(row.position + 1, kv.window) +
               (kv.selection.cols > 0 ? std::min(visible, kv.selection.cols) : visible);
      });
      const double recent = KeysOf(rows, y.rows, [&](const TokenRow& row) {
        return std::min<int64_t>(row.position + 1, kv.window);
      });
      Add(2 * keys * static_cast<double>(queries.cols + y.cols), TotalBytes(queries, y))
          .decode_bytes = recent * static_cast<double>(kv.recent.format.bytes()) +
                          (keys - recent) * static_cast<double>(kv.compressed.format.bytes());
    });
    Count(DeltaRule, [this](auto& state, auto&, auto y) {
      const auto values = static_cast<double>(y.rows * state.states.cols);
      Add(7 * values, TotalBytes(y) + static_cast<double>(y.rows * state.tokens.format.bytes()))
          .decode_bytes = 8 * values;
    });
    Count(IndexerTopK, [this](auto& indexer, auto rows, auto, auto selection) {
      const int64_t most = indexer.pool == kernels::PoolUse::kUses
                               ? indexer.blocks.cols * indexer.block_size
                               : INT64_MAX;
      const double keys = KeysOf(rows, selection.rows, [&](const TokenRow& row) {
        return std::min(VisibleCompressedRows(indexer.keys, row), most);
      });
      Add(2 * keys * static_cast<double>(indexer.queries.cols), TotalBytes(indexer.queries))
          .decode_bytes = keys * static_cast<double>(indexer.keys.format.bytes());
    });
  }

  void CountRowOperations() {
    // So many flops and so many passes over memory, for each value of x.
    const auto over = [this](auto x, int64_t flops, int passes) {
      Add(static_cast<double>(flops * x.Flat().size), passes * TotalBytes(x));
    };
    Count(AddAndNorm, [=](auto residual, auto...) { over(residual, 6, 4); });
    Count(NormAndRope, [=](auto x, auto...) { over(x, 7, 2); });
    Count(PrepareRows, [=](auto x, auto&&...) { over(x, 7, 2); });
    Count(PrepareDelta, [=](auto&, auto, auto y) { over(y, 12, 2); });
    Count(GateRows, [=](auto x, auto&&...) { over(x, 8, 3); });
    Count(NormStreams, [=](auto, auto, auto, auto, auto y, auto) { over(y, 4, 2); });
    Count(MixStreams, [=](auto x, auto...) { over(x, 6, 2); });
    Count(AddToStreams, [=](auto x, auto...) { over(x, 2, 2); });
    Count(MixDepths, [=](auto, auto update, auto& mix, auto) {
      over(update, 7 * (mix.entry + 1), static_cast<int>(mix.entry + 4));
    });
    Count(HcCoefficients, [=, this](auto x, auto& weights, auto y) {
      over(x, 2 * y.cols + 2, 1);
      counts_.operations.back().decode_bytes = 4 * static_cast<double>(weights.function.size);
    });
    Count(HcPost, [=](auto x, auto update, auto) { over(x, 2 * x.cols / update.cols + 2, 2); });
    Count(HcPre, [=](auto x, auto...) { over(x, 3, 1); });
    Count(EngramGate, [=](auto x, auto...) { over(x, 10, 3); });
  }

  StepCounts& counts_;
  std::set<std::string_view> counted_;
  kernels::Router router_;  // Of the layer.
};

class CountingCollective final : public Collective {
 public:
  CountingCollective(const kernels::Device& device, Rank rank, int ranks, transport::Wire wire,
                     StepCounts& counts)
      : device_(device), rank_(rank), ranks_(ranks), float_bytes_(BytesOf(wire)), counts_(counts) {}

  Rank rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  void AllReduce(DeviceSpan<float> values) override { Send(2 * values.size * float_bytes_); }
  void AllReduce(DeviceSpan<int64_t> values) override { Send(2 * values.size * 8); }
  void ReduceScatter(DeviceSpan<float> values, int64_t) override {
    Send(values.size * float_bytes_);
  }
  void ReduceScatter(DeviceSpan<int64_t> values, int64_t) override { Send(values.size * 8); }
  void AllGather(DeviceSpan<float> values, int64_t, Passing passing) override {
    Send(values.size * (passing == Passing::kExact ? 4 : float_bytes_));
  }

 private:
  // All but the rank's own share of them.
  void Send(int64_t bytes) {
    (device_.forking() ? counts_.overlapped_bytes : counts_.sent_bytes) +=
        static_cast<double>(bytes) * (ranks_ - 1) / ranks_;
  }

  const kernels::Device& device_;
  Rank rank_;
  int ranks_;
  int64_t float_bytes_;
  StepCounts& counts_;
};

}  // namespace

double StepCounts::flops() const {
  double total = 0;
  for (const Operation& operation : operations) total += operation.flops;
  return total;
}

std::vector<StepCounts> DryRun(const model::ModelDescription& model, const model::Shard& shard,
                               model::EngineConfig engine, Rank rank, int ranks,
                               std::span<const Step> steps) {
  engine.max_num_seqs = engine.cache_pages = 1;
  for (const Step& step : steps)
    engine.max_num_seqs = std::max(engine.max_num_seqs, std::ssize(step.runs));
  engine.snapshot_pages = 0;
  engine.speculation = {};
  StepCounts counts;
  CountingBackend backend(counts);
  CountingCollective collective(backend, rank, ranks, engine.wire, counts);
  const ShardWeights shapes(model, shard);
  const std::vector<int32_t> token_map(model.vocabulary);
  ModelRunner runner({backend, model, shard, engine, shapes, token_map}, collective);
  std::vector<StepCounts> all;
  for (const Step& step : steps) {
    runner.Run(step);
    all.push_back(std::exchange(counts, {}));
  }
  return all;
}

}  // namespace ringlet::worker
