#include "worker/layers/sublayer.h"

namespace ringlet::worker {
namespace {

class GroupedQuery final : public Sublayer {
 public:
  GroupedQuery(const SublayerParts& parts, int64_t layer)
      : backend_(parts.backend),
        block_(parts.model.layers[layer].attention),
        across_heads_(std::get<model::GroupedQueryAttention>(block_.kind).norm ==
                      model::GroupedQueryAttention::Norm::kAcrossHeads),
        epsilon_(parts.model.norm_epsilon),
        heads_{parts.shard.layers[layer].heads, parts.shard.layers[layer].kv_heads, block_.group()},
        counted_kv_(parts.shard.layers[layer].counted_kv_heads),
        cache_(backend_.AllocateCache(parts.engine.cache_dtype, parts.engine.cache_pages,
                                      heads_.kv.size(), block_.head_dim)),
        query_(parts.weights, layer, model::Role::kQuery, model::Role::kQueryBias),
        key_(parts.weights, layer, model::Role::kKey, model::Role::kKeyBias),
        value_(parts.weights, layer, model::Role::kValue, model::Role::kValueBias),
        output_(parts.weights.MatrixOf(model::Role::kOutput, layer)),
        query_norm_(parts.weights.VectorOf(model::Role::kQueryNorm, layer)),
        key_norm_(parts.weights.VectorOf(model::Role::kKeyNorm, layer)) {}

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    Scratch scratch(backend_, batch);
    const Matrix<float> squares =
        scratch.Take(x.rows, across_heads_ ? RoundUp(block_.heads + block_.kv_heads, 2) : 0);
    const Matrix<float> queries = scratch.Linear(x, query_.weight, query_.bias);
    const Matrix<float> keys = scratch.Linear(x, key_.weight, key_.bias);
    const Matrix<float> values = scratch.Linear(x, value_.weight, value_.bias);
    if (across_heads_) NormAcrossHeads(batch.collective, squares, queries, keys);
    backend_.NormAndRope(queries, block_.head_dim,
                         query_norm_.First(across_heads_ ? 0 : query_norm_.size), epsilon_,
                         batch.cos_sin);
    backend_.NormAndRope(keys, block_.head_dim, key_norm_.First(across_heads_ ? 0 : key_norm_.size),
                         epsilon_, batch.cos_sin);

    const Matrix<const int32_t> pages = batch.space.sequences.pages;
    const Matrix<float> attended = scratch.Take(x.rows, queries.cols);
    backend_.WriteKvCache(keys, values, batch.rows, pages, cache_);
    backend_.PagedAttention(queries, heads_, block_.scale, batch.rows, pages, cache_, attended);
    batch.reducer.Linear(attended, output_, block_.head_dim, partial);
  }

 private:
  struct Linear {
    Linear(const ShardWeights& weights, int64_t layer, model::Role weight_role,
           model::Role bias_role)
        : weight(weights.MatrixOf(weight_role, layer)), bias(weights.VectorOf(bias_role, layer)) {}

    kernels::Weight weight;
    DeviceSpan<const float> bias;
  };

  // Each head's sum of squares has a column of its own, which one rank writes. Added as integers
  // they arrive exactly, so the norm has the same bits at any world size.
  void NormAcrossHeads(Collective& collective, Matrix<float> squares, Matrix<float> queries,
                       Matrix<float> keys) const {
    const int64_t width = block_.head_dim;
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
  float epsilon_;
  kernels::HeadLayout heads_;
  Extent<KvHeads> counted_kv_;
  kernels::KvCache cache_;
  Linear query_;
  Linear key_;
  Linear value_;
  kernels::Weight output_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeGroupedQueryAttention(const SublayerParts& parts, int64_t layer) {
  return std::make_unique<GroupedQuery>(parts, layer);
}

}  // namespace ringlet::worker
