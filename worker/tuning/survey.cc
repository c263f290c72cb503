#include "worker/tuning/survey.h"

#include "core/hash.h"
#include "kernels/reference/reference_backend.h"
#include "worker/collective/alone.h"
#include "worker/engine/model_runner.h"

namespace ringlet::worker {
namespace {

using kernels::Workload;

constexpr int64_t kMostOutputs = 1 << 26;

template <class... Values>
uint64_t HashOf(Values... values) {
  uint64_t hash = 0;
  ((hash = Mix(hash, static_cast<uint64_t>(values))), ...);
  return hash;
}

uint64_t ShapeOf(const kernels::Weight& weight) {
  const quant::WeightFormat& format = weight.format;
  return HashOf(weight.rows, weight.cols, format.encoding, format.dtype, format.block_rows,
                format.block_cols, format.e8m0_scales);
}

uint64_t ShapeOf(const quant::RowFormat& format) {
  return HashOf(format.width, format.dtype, format.coded, format.code, format.block);
}

// Only uploads and its own notes are run.
class SurveyBackend final : public kernels::ReferenceBackend {
 public:
  explicit SurveyBackend(Workload& workload) : workload_(workload) {
    NoteGemms();
    NoteAttention();
    Observe([this](std::string_view op, FunctionRef<void()> run) {
      if (op == "UploadBytes" || std::ranges::count(noted_, op) > 0) run();
      band_rows_ = op == "GatherRows"       ? kLogitRows
                   : op == "DequantizeRows" ? model::Engram::kBandRows
                                            : INT64_MAX;
    });
  }

 private:
  void Note(auto& op, const auto& note) {
    op.Bind(note);
    noted_.push_back(op.name());
  }

  template <class Shape>
  Shape& Entry(std::map<uint64_t, Shape>& shapes, uint64_t key) {
    workload_.fingerprint = Mix(workload_.fingerprint, key);
    return shapes[key];
  }

  void AddDense(std::span<const kernels::LinearJob> all,
                std::optional<kernels::Router> router = {}) {
    std::vector<kernels::LinearJob> jobs;
    uint64_t key = HashOf(router.has_value());
    for (const kernels::LinearJob& job : all) {
      if (job.y.cols == 0 || job.weight.cols == 0) continue;
      jobs.push_back(job);
      key = HashOf(key, ShapeOf(job.weight), job.x.dtype, job.bias.size > 0);
    }
    if (jobs.empty()) return;
    Workload::Dense& dense = Entry(workload_.dense, key);
    dense.copies.push_back(jobs);
    // A matrix as wide as a vocabulary never takes a whole prompt.
    const int64_t rows =
        std::min({workload_.most_rows, band_rows_, kMostOutputs / jobs.front().weight.rows});
    dense.most_rows = std::max({dense.most_rows, rows, int64_t{1}});
    dense.router = router;
  }

  void NoteGemms() {
    Note(Linear, [this](auto x, auto& weight, auto bias, float scale, auto y) {
      AddDense({{{x, weight, bias, scale, y}}});
    });
    Note(Linears, [this](auto jobs) { AddDense(jobs); });
    Note(LinearAndRoute, [this](auto& job, auto& router, auto&&...) {
      router_ = router;
      AddDense({&job, 1}, router);
    });
    Note(GroupedLinear, [this](auto x, auto& table, auto y) {
      const std::span<const kernels::LinearGroup> groups(table.blocks.data, table.blocks.size);
      if (groups.empty()) return;
      uint64_t key = HashOf(x.cols, y.cols, y.dtype);
      for (const kernels::LinearGroup& group : groups)
        key = HashOf(key, ShapeOf(group.weight), group.carried);
      Workload::Grouped& grouped = Entry(workload_.grouped, key);
      grouped.copies.emplace_back(groups.begin(), groups.end());
      grouped.inputs = x.cols;
      grouped.y = y;
    });
    Note(ExpertsUp, [this](auto x, auto&, auto& table, auto glu, auto hidden) {
      // Layers differ in which experts have a rank's odd channels, and that makes no new shape.
      uint64_t key = HashOf(table.size, router_.top_k, x.cols, hidden.cols);
      for (int format = 0; format <= static_cast<int>(kernels::TunedFormat::kNone); ++format)
        key = HashOf(key, table.formats.Has(static_cast<kernels::TunedFormat>(format)));
      Workload::Experts& experts = Entry(workload_.experts, key);
      experts.copies.emplace_back(table.data, table.data + table.size);
      experts.router = router_;
      experts.x = x;
      experts.hidden = hidden;
      // A clamp would hide an error.
      experts.glu = {.gate_cap = glu.gate_cap, .up_cap = glu.up_cap};
    });
  }

  void NoteAttention() {
    Note(MlaAttention, [this](auto queries, auto& kv, auto&&...) {
      if (queries.cols == 0) return;
      Workload::Mla& mla =
          Entry(workload_.mla,
                HashOf(queries.cols, kv.window, ShapeOf(kv.recent.format),
                       ShapeOf(kv.compressed.format), kv.compressed.ratio, kv.selection.cols));
      mla = {kv, queries.cols / kv.width, mla.calls + 1};
    });
    Note(PagedAttention, [this](auto queries, auto& heads, float, auto, auto, auto& cache, auto) {
      if (queries.cols == 0) return;
      Workload::Paged& paged =
          Entry(workload_.paged, HashOf(queries.cols, heads.queries.begin % heads.group,
                                        cache.heads, ShapeOf(cache.format), cache.selection.cols));
      paged = {heads, cache, paged.calls + 1};
    });
    Note(IndexerTopK, [this](auto& indexer, auto, auto, auto selection) {
      Workload::Index& index =
          Entry(workload_.index, HashOf(indexer.queries.cols, ShapeOf(indexer.keys.format),
                                        indexer.keys.ratio, indexer.pool, selection.cols));
      index = {indexer, selection.cols, index.calls + 1};
    });
  }

  Workload& workload_;
  std::vector<std::string_view> noted_;
  kernels::Router router_;         // Of the layer.
  int64_t band_rows_ = INT64_MAX;  // The most that follow the last operation.
};

}  // namespace

Workload SurveyWorkload(const ShardWeights& weights, const model::Shard& shard,
                        model::EngineConfig engine) {
  const model::ModelDescription& model = weights.model();
  Workload workload{.most_rows = engine.max_num_batched_tokens,
                    .most_tokens = engine.max_model_len,
                    .fp8_inputs = model.fp8_activations};
  // The lengths are left out: they may follow the free memory, and they decide no candidate.
  workload.fingerprint = HashOf(workload.most_rows, workload.fp8_inputs);
  engine.max_num_seqs = engine.cache_pages = 1;
  engine.max_num_batched_tokens = std::min(engine.max_num_batched_tokens, kPageTokens);
  engine.snapshot_pages = 0;
  SurveyBackend backend(workload);
  Alone alone;
  const ShardWeights on_device = weights.WithoutTables();
  const std::vector<int32_t> token_map(model.vocabulary);
  ModelRunner runner({backend, model, shard, engine, on_device, token_map}, alone);
  runner.Launch({.runs = {{.sample = true,
                           .max_drafts = static_cast<int32_t>(engine.speculation.max_drafts)}}});
  return workload;
}

}  // namespace ringlet::worker
