#include <array>
#include <vector>

#include "worker/layers/heads.h"
#include "worker/layers/token_selector.h"

namespace ringlet::worker {
namespace {

using model::Role;

// MLA in absorbed form: each head's query is projected into the latent space, and its output is
// projected back. So the KV cache is never expanded into keys and values.
class Latent final : public Sublayer {
 public:
  Latent(const model::LatentAttention& kind, const LayerContext& context, int64_t layer)
      : backend_(context.backend),
        block_(context.model.layers[layer].attention),
        kind_(kind),
        epsilon_(kind.norm_epsilon),
        selector_(kind.indexer, context, layer) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kAttention, layer);
    frequencies_ = buffers.Fill("frequencies", kind.rotary.frequencies);
    cache_ = {kind.kv_format(context.engine), 1, buffers.Bytes("kv_cache")};
    query_down_ = {weights.MatrixOf(Role::kQueryDown, layer), buffers.Rows("low_rank_queries")};
    query_ = {weights.MatrixOf(Role::kQuery, layer), buffers.Rows("queries")};
    key_ = {weights.MatrixOf(Role::kKey, layer), buffers.Rows("latent")};
    gate_ = {weights.MatrixOf(Role::kOutputGate, layer), buffers.Rows("gate")};
    ungated_ = buffers.Rows("ungated");
    output_ = weights.MatrixOf(Role::kOutput, layer);
    query_norm_ = weights.VectorOf(Role::kQueryNorm, layer);
    key_norm_ = weights.VectorOf(Role::kKeyNorm, layer);
    absorbed_ = buffers.Rows("absorbed");
    attended_ = buffers.Rows("attended");
    values_ = buffers.Typed("values", context.engine);

    const Extent<QueryHeads> heads = context.shard.layers[layer].heads;
    std::vector<kernels::LinearGroup> into_latent;
    std::vector<kernels::LinearGroup> out_of_latent;
    for (int64_t h = 0; h < heads.size(); ++h) {
      into_latent.push_back({weights.MatrixOf(Role::kKeyUp, layer, heads.begin + h),
                             h * block_.head_dim, h * cache_.format.width, kind.rotary.channels()});
      out_of_latent.push_back({weights.MatrixOf(Role::kValueUp, layer, heads.begin + h),
                               h * kind.latent, h * kind.value_dim});
    }
    into_latent_ = {into_latent, buffers.Fill("into_latent", into_latent)};
    out_of_latent_ = {out_of_latent, buffers.Fill("out_of_latent", out_of_latent)};
  }

  void Project(const Batch& batch, kernels::TypedInput x) const override {
    const auto [index_key, index_gate, index_weights] = selector_.Projections(batch, x);
    backend_.Linears(std::array{key_.OwnJob(batch, x), query_down_.OwnJob(batch, x), index_key,
                                index_gate, index_weights});
  }

  void Share(const Batch& batch, kernels::TypedOutput x) const override {
    batch.Share(batch.Of(key_.output));
    selector_.Share(batch);
    if (kind_.query_rank > 0) batch.Share(batch.Of(query_down_.output));
    if (kind_.query_rank == 0 || kind_.gated) Sublayer::Share(batch, x);
  }

  void Compute(const Batch& batch, kernels::TypedInput x) const override {
    const int64_t width = cache_.format.width;
    const Matrix<float> low = batch.Of(query_down_.output);
    backend_.PrepareSeveral(
        std::array{kernels::RowJob{.x = batch.Of(key_.output),
                                   .recipe = Recipe(width, key_norm_),
                                   .rows = batch.rows,
                                   .cache = &cache_},
                   kernels::RowJob{.x = low,
                                   .recipe = {low.cols, low.cols, query_norm_, epsilon_},
                                   .rows = batch.rows}},
        batch.block_table, {});
    selector_.Select(batch, low);
    if (kind_.gated) gate_.Run(backend_, x);
    const Matrix<float> queries =
        query_.Run(backend_, kind_.query_rank > 0 ? kernels::TypedInput(low) : x);
    if (frequencies_.size > 0)
      backend_.PrepareRows(queries, Recipe(block_.head_dim, {}), batch.rows);

    const Matrix<float> absorbed = absorbed_.Top(x.rows);
    backend_.GroupedLinear(queries, into_latent_, absorbed);
    backend_.MlaAttention(absorbed,
                          {.width = width,
                           .value_width = kind_.latent,
                           .compressed = cache_,
                           .selection = selector_.SelectionOf(batch)},
                          {}, block_.scale, batch.rows, batch.block_table, attended_.Top(x.rows));
  }

  void Output(const Batch& batch, Matrix<float> partial) const override {
    const kernels::TypedOutput values = values_.Top(partial.rows);
    const Matrix<float> ungated = ungated_.Top(partial.rows);
    backend_.GroupedLinear(attended_.Top(partial.rows), out_of_latent_,
                           kind_.gated ? ungated : values);
    if (kind_.gated) GateHeads(backend_, ungated, kind_.value_dim, {gate_.output}, values);
    batch.reducer->Linear(batch, values, output_, kind_.value_dim, partial);
  }

 private:
  kernels::RowRecipe Recipe(int64_t head_dim, DeviceSpan<const float> norm) const {
    return {head_dim, norm.size, norm, epsilon_, frequencies_, kind_.rotary.scale};
  }

  kernels::Backend& backend_;
  const model::AttentionBlock& block_;
  const model::LatentAttention& kind_;
  float epsilon_;
  TokenSelector selector_;
  DeviceSpan<const float> frequencies_;
  kernels::CompressedKv cache_;
  Linear query_down_;
  Linear query_;
  Linear key_;
  Linear gate_;
  kernels::Weight output_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
  kernels::LinearGroups into_latent_;
  kernels::LinearGroups out_of_latent_;
  Matrix<float> absorbed_;
  Matrix<float> attended_;
  Matrix<float> ungated_;
  kernels::TypedOutput values_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSublayer(const model::LatentAttention& kind,
                                       const LayerContext& context, int64_t layer) {
  return std::make_unique<Latent>(kind, context, layer);
}

}  // namespace ringlet::worker
