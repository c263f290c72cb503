#include <array>

#include "worker/layers/heads.h"
#include "worker/layers/token_selector.h"

namespace ringlet::worker {
namespace {

using model::Role;

class GroupedQuery final : public Sublayer {
 public:
  GroupedQuery(const model::GroupedQueryAttention& kind, const LayerContext& context, int64_t layer)
      : backend_(context.backend),
        block_(context.model.layers[layer].attention),
        across_heads_(kind.norm == model::GroupedQueryAttention::Norm::kAcrossHeads),
        has_gates_(kind.gated),
        has_indexer_(kind.indexer.has_value()),
        epsilon_(context.model.norm_epsilon),
        selector_(kind.indexer, context, layer) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kAttention, layer);
    const model::LayerShard& held = context.shard.layers[layer];
    heads_ = {held.heads, held.kv_heads, block_.group()};
    counted_kv_ = held.counted_kv_heads;
    cache_ = {model::GroupedQueryAttention::kv_format(context.engine, block_.head_dim),
              context.engine.cache_pages, held.kv_heads.size(), buffers.Bytes("kv_cache")};
    query_ = {weights.MatrixOf(Role::kQuery, layer),
              buffers.Rows(has_gates_ ? "queries_and_gates" : "queries"),
              weights.VectorOf(Role::kQueryBias, layer)};
    key_ = {weights.MatrixOf(Role::kKey, layer), buffers.Rows("keys"),
            weights.VectorOf(Role::kKeyBias, layer)};
    value_ = {weights.MatrixOf(Role::kValue, layer), buffers.Rows("values"),
              weights.VectorOf(Role::kValueBias, layer)};
    output_ = weights.MatrixOf(Role::kOutput, layer);
    query_norm_ = weights.VectorOf(Role::kQueryNorm, layer);
    key_norm_ = weights.VectorOf(Role::kKeyNorm, layer);
    squares_ = buffers.Rows("squares");
    queries_ = buffers.Rows("queries");
    attended_ = buffers.Rows("attended");
    gated_ = buffers.Typed("gated", context.engine);
  }

  void Project(const Batch& batch, kernels::TypedInput x) const override {
    if (has_indexer_) backend_.Linears(selector_.Projections(batch, x));
  }

  void Share(const Batch& batch, kernels::TypedOutput x) const override {
    selector_.Share(batch);
    Sublayer::Share(batch, x);
  }

  void Compute(const Batch& batch, kernels::TypedInput x) const override {
    const std::array jobs = {query_.Job(x), key_.Job(x), value_.Job(x)};
    backend_.Linears(jobs);
    const Matrix<float> queries = queries_.Top(x.rows);
    if (has_gates_)
      backend_.TakeColumns(ByHead(jobs[0].y, 2 * block_.head_dim), 1,
                           ByHead(queries, block_.head_dim));
    selector_.Select(batch, x);
    kernels::KvCache cache = cache_;
    cache.selection = selector_.SelectionOf(batch);
    kernels::Qkv qkv{queries, jobs[1].y, jobs[2].y, query_norm_, key_norm_, epsilon_};
    if (across_heads_) {
      NormAcrossHeads(*batch.collective, qkv.queries, qkv.keys);
      qkv.query_norm = qkv.key_norm = {};
    }
    backend_.RopeAndWriteKvCache(qkv, batch.cos_sin, batch.rows, batch.block_table, cache);
    backend_.PagedAttention(qkv.queries, heads_, block_.scale, batch.rows, batch.block_table, cache,
                            attended_.Top(x.rows));
  }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    const Matrix<float> attended = attended_.Top(partial.rows);
    const kernels::TypedOutput heads = has_gates_ ? gated_.Top(partial.rows) : attended;
    if (has_gates_) GateHeads(backend_, attended, block_.head_dim, {query_.output}, heads);
    batch.reducer->Linear(batch, heads, output_, block_.head_dim, partial);
  }

 private:
  // Each head's sum of squares has a column of its own, which one rank writes. Added as integers
  // they arrive exactly, so the norm has the same bits at any world size.
  void NormAcrossHeads(Collective& collective, Matrix<float> queries, Matrix<float> keys) const {
    const int64_t width = block_.head_dim;
    const Matrix<float> squares = squares_.Top(queries.rows);
    backend_.Zero(squares.Flat());
    backend_.SumSquares(queries, width, 0, squares, heads_.queries.begin);
    backend_.SumSquares(keys, width, counted_kv_.begin - heads_.kv.begin, squares,
                        block_.heads + counted_kv_.begin);
    collective.AllReduce(
        DeviceSpan<int64_t>{reinterpret_cast<int64_t*>(squares.data), squares.Flat().size / 2});
    backend_.NormAcrossHeads(queries, width, squares, 0, block_.heads, query_norm_, epsilon_);
    backend_.NormAcrossHeads(keys, width, squares, block_.heads, block_.kv_heads, key_norm_,
                             epsilon_);
  }

  kernels::Backend& backend_;
  const model::AttentionBlock& block_;
  bool across_heads_;
  bool has_gates_;
  bool has_indexer_;
  float epsilon_;
  TokenSelector selector_;
  kernels::HeadLayout heads_;
  Extent<KvHeads> counted_kv_;
  kernels::KvCache cache_;
  Linear query_;
  Linear key_;
  Linear value_;
  kernels::Weight output_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
  Matrix<float> squares_;
  Matrix<float> queries_;
  Matrix<float> attended_;
  kernels::TypedOutput gated_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::GroupedQueryAttention& kind,
                                       const LayerContext& context, int64_t layer) {
  return std::make_unique<GroupedQuery>(kind, context, layer);
}

}  // namespace ringlet::worker
