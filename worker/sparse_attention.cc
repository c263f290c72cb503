#include <cmath>
#include <optional>
#include <vector>

#include "worker/entry_maker.h"
#include "worker/row_caches.h"

namespace ringlet {
namespace {

// A rank that has only some heads of a group projects those, and the ranks' partials add up.
BlockTable StoreGroups(const SublayerParts& parts, int64_t layer) {
  const LayerShard& held = parts.shard.layers[layer];
  std::vector<BlockProjection> groups;
  BlockProjection next;
  for (int64_t g = held.kv_heads.begin; g < held.kv_heads.end; ++g) {
    next.weight = parts.weights.MatrixOf(Role::kGroupOutput, layer, g);
    groups.push_back(next);
    next.first_input += next.weight.cols;
    next.first_output += next.weight.rows;
  }
  return parts.backend.StoreBlocks(groups);
}

// Every rank keeps the whole cache and runs the whole indexer. Only the heads are divided.
class Sparse final : public Sublayer {
 public:
  Sparse(const SublayerParts& parts, int64_t layer, SharedEntries& shared)
      : backend_(parts.backend),
        block_(parts.model.layers[layer].attention),
        kind_(std::get<SparseAttention>(block_.kind)),
        epsilon_(parts.model.norm_epsilon),
        frequencies_(backend_.Store<float>(kind_.rotary.frequencies)),
        window_(AllocateRings(parts, CachedAs(kind_.window_rows, parts.capacity), kind_.window)),
        query_down_(parts.weights.MatrixOf(Role::kQueryDown, layer)),
        query_(parts.weights.MatrixOf(Role::kQuery, layer)),
        key_(parts.weights.MatrixOf(Role::kKey, layer)),
        output_(parts.weights.MatrixOf(Role::kOutput, layer)),
        index_query_(parts.weights.MatrixOf(Role::kIndexQuery, layer)),
        index_weights_(parts.weights.MatrixOf(Role::kIndexWeights, layer)),
        query_norm_(parts.weights.VectorOf(Role::kQueryNorm, layer)),
        key_norm_(parts.weights.VectorOf(Role::kKeyNorm, layer)),
        sinks_(parts.weights.VectorOf(Role::kSinks, layer)),
        groups_(StoreGroups(parts, layer)) {
    if (kind_.makes_entries) {
      entry_maker_.emplace(parts, layer,
                           EntryMaker::Roles{Role::kEntryValue, Role::kEntryGate, Role::kEntryBias,
                                             Role::kEntryNorm},
                           kind_.pools());
      shared = {AllocateEntries(parts, CachedAs(kind_.entry_rows, parts.capacity), kind_.ratio)};
    }
    if (kind_.makes_entries && kind_.indexer) {
      key_maker_.emplace(parts, layer,
                         EntryMaker::Roles{Role::kIndexValue, Role::kIndexGate, Role::kIndexBias,
                                           Role::kIndexNorm},
                         kind_.indexer->own_compressor);
      shared.index_keys =
          AllocateEntries(parts, CachedAs(kind_.index_rows, parts.capacity), kind_.ratio);
    }
    if (kind_.ratio > 0) shared_ = shared;
  }

  void Run(const Batch& batch, Matrix<const float> x, Matrix<float> partial) const override {
    Scratch scratch(backend_, batch);
    const RecentRows window = PackWindow(batch, x, scratch);
    if (entry_maker_) MakeEntries(batch, x, scratch);

    x = x.Top(partial.rows);
    const Matrix<float> low = scratch.Project(x, query_down_);
    backend_.PrepareRows(low, {low.cols, low.cols, query_norm_, epsilon_}, batch.rows);
    const Matrix<ScoredEntry> selection =
        Shaped(batch.space.selection, x.rows, kind_.indexer ? kind_.indexer->picks : 0);
    if (kind_.makes_selection) Select(batch, x, low, scratch, selection);

    const int64_t width = block_.head_dim;
    const Matrix<float> queries = scratch.Project(low, query_);
    RowRecipe recipe = Turning(width);
    recipe.normed = kind_.query_norm ? width : 0;
    backend_.PrepareRows(queries, recipe, batch.rows);
    const Matrix<float> gathered = scratch.Take(x.rows, queries.cols);
    backend_.AttendRows(queries,
                        {width, width, kind_.window + kind_.draft_block, window, shared_.entries,
                         selection, std::max<int64_t>(kind_.draft_block, 1)},
                        sinks_, block_.scale, batch.rows, batch.space.sequences.pages, gathered);
    if (kind_.draft_block == 0) backend_.KeepRows(window, batch.rows);

    // The values were turned, being the keys too.
    recipe = Turning(width);
    recipe.turn_back = true;
    if (kind_.round_output) recipe.rounding = kind_.window_rows;
    backend_.PrepareRows(gathered, recipe, batch.rows);
    const Matrix<float> grouped = scratch.Take(x.rows, groups_.blocks.size * kind_.output_rank);
    backend_.ProjectBlocks(gathered, groups_, grouped);
    batch.epilogue.Project(grouped, output_, kind_.output_rank, partial);
  }

  void Remember(const Batch& batch, Matrix<const float> x) const override {
    Scratch scratch(backend_, batch);
    backend_.KeepRows(PackWindow(batch, x, scratch), batch.rows);
  }

  void CopySlot(int64_t from, int64_t to) const override {
    CopyRing(backend_, window_, from, to);
    if (entry_maker_) entry_maker_->CopySlot(from, to);
    if (key_maker_) key_maker_->CopySlot(from, to);
  }

 private:
  RowRecipe Turning(int64_t head_dim) const {
    return {.head_dim = head_dim, .epsilon = epsilon_, .frequencies = frequencies_};
  }

  RecentRows PackWindow(const Batch& batch, Matrix<const float> x, Scratch& scratch) const {
    const Matrix<float> keys = scratch.Project(x, key_);
    backend_.PrepareRows(keys, {keys.cols, keys.cols, key_norm_, epsilon_, frequencies_},
                         batch.rows);
    const RecentRows window =
        WithFresh(window_, scratch.Take(x.rows, DivideUp(window_.format.bytes(), 4)));
    backend_.PackRows(keys, window.format, window.fresh);
    return window;
  }

  void MakeEntries(const Batch& batch, Matrix<const float> x, Scratch& scratch) const {
    const auto store = [&](Matrix<float> rows, const PagedRows& cache, bool hadamard) {
      RowRecipe recipe = Turning(rows.cols);
      recipe.position_offset = static_cast<int32_t>(1 - kind_.ratio);  // Of its first token.
      recipe.hadamard = hadamard;
      backend_.PrepareRows(rows, recipe, batch.rows);
      backend_.StoreEntries(rows, batch.rows, batch.space.sequences.pages, cache);
    };
    const Matrix<float> entries = entry_maker_->Run(batch, x, scratch);
    if (key_maker_) {
      const bool own = kind_.indexer->own_compressor;
      store(key_maker_->Run(batch, own ? x : entries, scratch), shared_.index_keys, own);
    }
    store(entries, shared_.entries, false);
  }

  void Select(const Batch& batch, Matrix<const float> x, Matrix<const float> low, Scratch& scratch,
              Matrix<ScoredEntry> selection) const {
    const SparseAttention::Indexer& indexer = *kind_.indexer;
    const Matrix<float> queries = scratch.Project(low, index_query_);
    RowRecipe recipe = Turning(indexer.head_dim);
    recipe.hadamard = indexer.own_compressor;
    recipe.rounding = shared_.index_keys.format;
    backend_.PrepareRows(queries, recipe, batch.rows);
    const Matrix<float> weights =
        scratch.Project(x, index_weights_, {}, 1 / std::sqrt(static_cast<float>(queries.cols)));
    backend_.SelectEntries(
        {queries, weights, shared_.index_keys, indexer.pool,
         Shaped(batch.space.pool, x.rows, indexer.pool_blocks), indexer.pool_block_size},
        batch.rows, batch.space.sequences.pages, selection);
  }

  Backend& backend_;
  const AttentionBlock& block_;
  const SparseAttention& kind_;
  float epsilon_;
  DeviceSpan<const float> frequencies_;
  RecentRows window_;
  SharedEntries shared_;
  std::optional<EntryMaker> entry_maker_;
  std::optional<EntryMaker> key_maker_;
  Weight query_down_;
  Weight query_;
  Weight key_;
  Weight output_;
  Weight index_query_;
  Weight index_weights_;
  DeviceSpan<const float> query_norm_;
  DeviceSpan<const float> key_norm_;
  DeviceSpan<const float> sinks_;
  BlockTable groups_;
};

}  // namespace

std::unique_ptr<Sublayer> MakeSparseAttention(const SublayerParts& parts, int64_t layer,
                                              SharedEntries& shared) {
  return std::make_unique<Sparse>(parts, layer, shared);
}

}  // namespace ringlet
