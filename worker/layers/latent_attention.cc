#include <vector>

#include "worker/layers/row_caches.h"

namespace ringlet::worker {
namespace {

// In absorbed form: each head's query is taken into the latent's space, and what it gathers there
// is taken back out. So the cache is never expanded into keys and values.
class Latent final : public Sublayer {
 public:
  Latent(const SublayerParts& parts, int64_t layer)
      : backend_(parts.backend),
        block_(parts.model.layers[layer].attention),
        kind_(std::get<model::LatentAttention>(block_.kind)),
        epsilon_(parts.model.norm_epsilon),
        frequencies_(backend_.Store<float>(kind_.rotary.frequencies)),
        cache_(AllocateEntries(parts, model::LatentRowsOf(kind_, parts.engine), 1)),
        query_down_(parts.weights.MatrixOf(model::Role::kQueryDown, layer)),
        query_(parts.weights.MatrixOf(model::Role::kQuery, layer)),
        key_(parts.weights.MatrixOf(model::Role::kKey, layer)),
        output_(parts.weights.MatrixOf(model::Role::kOutput, layer)),
        query_norm_(parts.weights.VectorOf(model::Role::kQueryNorm, layer)),
        key_norm_(parts.weights.VectorOf(model::Role::kKeyNorm, layer)) {
    const Extent<QueryHeads> heads = parts.shard.layers[layer].heads;
    std::vector<kernels::LinearGroup> into_latent;
    std::vector<kernels::LinearGroup> out_of_latent;
    for (int64_t h = 0; h < heads.size(); ++h) {
      into_latent.push_back({parts.weights.MatrixOf(model::Role::kKeyUp, layer, heads.begin + h),
                             h * block_.head_dim, h * cache_.format.width,
                             kind_.rotary.channels()});
      out_of_latent.push_back(
          {parts.weights.MatrixOf(model::Role::kValueUp, layer, heads.begin + h), h * kind_.latent,
           h * kind_.value_dim});
    }
    into_latent_ = backend_.StoreGroups(into_latent);
    out_of_latent_ = backend_.StoreGroups(out_of_latent);
  }

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    Scratch scratch(backend_, batch);
    const Matrix<const int32_t> pages = batch.space.sequences.pages;
    const int64_t width = cache_.format.width;
    const int64_t heads = into_latent_.blocks.size;

    const Matrix<float> latent = scratch.Linear(x, key_);
    backend_.PrepareRows(latent, Recipe(width, key_norm_), batch.rows);
    backend_.WriteCompressedKv(latent, batch.rows, pages, cache_);

    if (kind_.query_rank > 0) {
      const Matrix<float> low = scratch.Linear(x, query_down_);
      backend_.PrepareRows(low, {low.cols, low.cols, query_norm_, epsilon_}, batch.rows);
      x = low;
    }
    const Matrix<float> queries = scratch.Linear(x, query_);
    backend_.PrepareRows(queries, Recipe(block_.head_dim, {}), batch.rows);
    const Matrix<float> absorbed = scratch.Take(x.rows, heads * width);
    backend_.GroupedLinear(queries, into_latent_, absorbed);

    const Matrix<float> gathered = scratch.Take(x.rows, heads * kind_.latent);
    backend_.MlaAttention(absorbed,
                          {.width = width, .value_width = kind_.latent, .compressed = cache_}, {},
                          block_.scale, batch.rows, pages, gathered);
    const Matrix<float> values = scratch.Take(x.rows, heads * kind_.value_dim);
    backend_.GroupedLinear(gathered, out_of_latent_, values);
    batch.reducer.Linear(values, output_, kind_.value_dim, partial);
  }

 private:
  kernels::RowRecipe Recipe(int64_t head_dim, DeviceSpan<const float> norm) const {
    return {head_dim, norm.size, norm, epsilon_, frequencies_, kind_.rotary.scale};
  }

  kernels::Backend& backend_;
  const model::AttentionBlock& block_;
  const model::LatentAttention& kind_;
  float epsilon_;
  DeviceSpan<const float> frequencies_;
  kernels::CompressedKv cache_;
  kernels::Weight query_down_;
  kernels::Weight query_;
  kernels::Weight key_;
  kernels::Weight output_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
  kernels::LinearGroups into_latent_;
  kernels::LinearGroups out_of_latent_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeLatentAttention(const SublayerParts& parts, int64_t layer) {
  return std::make_unique<Latent>(parts, layer);
}

}  // namespace ringlet::worker
