// Attention: fills the paged KV cache, and chooses the kernel and the splits of
// attention_kernels.cuh.
#include "kernels/cuda/attention_kernels.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/row_recipe.cuh"

namespace ringlet::kernels::cuda {
namespace {

__global__ void MergeKernel(Attention attention) {
  FollowPreviousKernel();
  MergeSplits(attention, attention.first_row * attention.heads + blockIdx.x);
}

// A block for each query of the pass, and then one for each row that goes to the window.
__global__ void MergeAndPrepareKernel(Attention attention, const __grid_constant__ Recipe recipe,
                                      SlidingWindow recent, DeviceSpan<const TokenRow> rows) {
  FollowPreviousKernel();
  const int64_t queries = attention.rows * attention.heads;
  if (blockIdx.x >= queries) return WriteToWindow(recent, rows, blockIdx.x - queries);
  const int64_t query = attention.first_row * attention.heads + blockIdx.x;
  if (attention.splits > 1) MergeSplits(attention, query);
  recipe.Apply(attention.y + query * attention.value_width, rows[query / attention.heads].position);
}

// The block stores a key, or with `half` 1 a value, of its row.
__device__ void StoreHead(const PagedHeads& cache, const float* heads, int head, int half) {
  const TokenRow row = cache.rows[blockIdx.x];
  if (row.slot == TokenRow::kNoSlot) return;
  cache.codec.Pack(heads + head * cache.codec.width,
                   cache.At(cache.pages.Row(row.slot), head, half, row.position));
}

__global__ void WriteKvCacheKernel(Matrix<const float> keys, Matrix<const float> values,
                                   PagedHeads cache) {
  FollowPreviousKernel();
  StoreHead(cache, (blockIdx.z == 0 ? keys : values).Row(blockIdx.x), static_cast<int>(blockIdx.y),
            static_cast<int>(blockIdx.z));
}

// Block (x, y) is a row and a KV head or, after all of those, a query head.
__global__ void RopeAndWriteKernel(Qkv qkv, Matrix<const float> cos_sin, PagedHeads cache) {
  FollowPreviousKernel();
  const int64_t width = cache.cache.format.width;
  const bool is_key = blockIdx.y < cache.cache.heads;
  const auto head = static_cast<int>(blockIdx.y - (is_key ? 0 : cache.cache.heads));
  float* heads = is_key ? qkv.keys.Row(blockIdx.x) : qkv.queries.Row(blockIdx.x);
  NormAndRopeHead(heads + head * width, width, is_key ? qkv.key_norm : qkv.query_norm, qkv.epsilon,
                  {cos_sin.Row(blockIdx.x), cos_sin.cols});
  if (!is_key) return;
  __syncthreads();
  StoreHead(cache, heads, head, 0);
  StoreHead(cache, qkv.values.Row(blockIdx.x), head, 1);
}

struct Bounds {
  int64_t groups;
  int64_t heads_in_group;
  int64_t keys;
  RowPieces pieces;
};

template <class Source>
auto TileKernelFor(const CudaBackend& gpu, const RowPieces& pieces) {
  auto kernel = TileAttentionKernel<Source, GeneralKeys<Source>>;
  const auto prefer = [&]<class Loader>(std::type_identity<Loader>) {
    if (gpu.Tuned(KernelSlot::kAttention) && Loader::Takes(pieces))
      kernel = TileAttentionKernel<Source, PrefetchedKeys<Source, Loader>>;
  };
  if constexpr (Source::kSeparateValues) {
    prefer(std::type_identity<RowLoader<kTileKeys, 4, 0, UnalignedPiece>>());  // FP8.
    prefer(std::type_identity<RowLoader<kTileKeys, 0, 4, AlignedPiece>>());
  } else {
    prefer(std::type_identity<RowLoader<kTileKeys, 8, 1, UnalignedPiece>>());  // V4's, and FP8
                                                                               // latents.
    prefer(std::type_identity<RowLoader<kTileKeys, 8, 0, AlignedPiece>>());    // V4.1's.
    prefer(std::type_identity<RowLoader<kTileKeys, 0, 9, AlignedPiece>>());    // Latents in BF16.
  }
  return kernel;
}

// Takes as many rows in a pass as there is room for. finish(pass) must merge its splits.
template <class Source>
void Attend(CudaBackend& gpu, Attention attention, const Source& source, const Bounds& most,
            FunctionRef<void(const Attention&)> finish) {
  const Scratch& scratch = gpu.scratch();
  const int64_t rows = attention.rows;
  if (rows * attention.heads == 0) return finish(attention);
  const int64_t tile_bytes =
      sizeof(TileState) +
      RowTile::BytesFor(kTileQueries + (Source::kSeparateValues ? 2 : 1) * kTileKeys,
                        attention.width);
  const bool tiled = gpu.may_round() && attention.value_width <= kMaxTileValueWidth &&
                     kReductionBytes + tile_bytes <= kMaxSharedBytes;
  attention.heads_per_block =
      static_cast<int>(tiled ? std::min<int64_t>(most.heads_in_group, kTileQueries) : 1);
  attention.blocks_per_group =
      static_cast<int>(DivideUp(most.heads_in_group, attention.heads_per_block));
  Grid grid{rows, most.groups * attention.blocks_per_group, 1, tiled ? kTileWarps * kLanes : kLanes,
            tiled ? tile_bytes
                  : static_cast<int64_t>(kTileKeys * sizeof(TileKey) +
                                         attention.value_width * sizeof(float))};

  const int64_t split_bytes =
      attention.heads *
      static_cast<int64_t>(sizeof(Softmax) + attention.value_width * sizeof(float));
  const int64_t room = std::min<int64_t>(64, scratch.bytes / (rows * split_bytes));
  attention.fixed = !scratch.may_split;
  if (attention.fixed) {
    attention.splits = static_cast<int>(std::max<int64_t>(1, DivideUp(most.keys, kFixedSplitKeys)));
  } else if (gpu.Tuned(KernelSlot::kAttention)) {
    attention.splits = SplitsFor(grid.x * grid.y, int64_t{2} * gpu.choice().multiprocessors,
                                 std::min(room, most.keys / kTileKeys));
  } else {
    attention.splits = SplitsFor(grid.x * grid.y, 256, std::min(room, most.keys / (2 * kTileKeys)));
  }
  grid.z = attention.splits;
  const int64_t pass_rows = grid.z == 1 ? rows : scratch.bytes / (grid.z * split_bytes);
  if (pass_rows == 0) Check(cudaErrorMemoryAllocation, "find room for the splits of attention");
  attention.softmaxes = reinterpret_cast<Softmax*>(scratch.data);
  for (; attention.first_row < rows; attention.first_row += pass_rows) {
    grid.x = attention.rows = std::min(pass_rows, rows - attention.first_row);
    if (attention.splits > 1) {
      attention.partials =
          reinterpret_cast<float*>(attention.softmaxes + grid.x * attention.heads * grid.z);
    }
    Launch(gpu.stream(),
           tiled ? TileKernelFor<Source>(gpu, most.pieces) : GeneralAttentionKernel<Source>, grid,
           attention, source);
    finish(attention);
  }
}

void Merge(Stream& stream, const Attention& attention) {
  if (attention.splits == 1) return;
  Launch(stream, MergeKernel,
         {.x = attention.rows * attention.heads, .threads = ThreadsFor(4 * attention.value_width)},
         attention);
}

void WriteKvCache(CudaBackend& gpu, Matrix<const float> keys, Matrix<const float> values,
                  DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                  const KvCache& cache) {
  Launch(gpu.stream(), WriteKvCacheKernel,
         {rows.size, cache.heads, 2, ThreadsFor(cache.format.width)}, keys, values,
         PagedHeads{rows, pages, cache, RowCodec(cache.format)});
}

void RopeAndWriteKvCache(CudaBackend& gpu, const Qkv& qkv, Matrix<const float> cos_sin,
                         DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                         const KvCache& cache) {
  Launch(gpu.stream(), RopeAndWriteKernel,
         {rows.size, cache.heads + qkv.queries.cols / cache.format.width, 1,
          ThreadsFor(cache.format.width)},
         qkv, cos_sin, PagedHeads{rows, pages, cache, RowCodec(cache.format)});
}

void PagedAttention(CudaBackend& gpu, Matrix<const float> queries, const HeadLayout& heads,
                    float scale, DeviceSpan<const TokenRow> rows, Matrix<const int32_t> pages,
                    const KvCache& cache, Matrix<float> y) {
  const auto width = static_cast<int>(cache.format.width);
  const quant::RowFormat format = cache.format;
  Attend(gpu, {queries.data, y.data, rows.size, heads.queries.size(), width, width, scale, nullptr},
         PagedHeads{rows, pages, cache, RowCodec(format), heads},
         {heads.kv.size(), std::min(heads.group, heads.queries.size()),
          cache.selection.cols > 0 ? cache.selection.cols : pages.cols * kPageTokens,
          RowPieces(format, cache.data)},
         [&](const Attention& pass) { Merge(gpu.stream(), pass); });
}

void AttendToSharedRows(CudaBackend& gpu, const MlaJob& job,
                        FunctionRef<void(const Attention&)> finish) {
  const auto& [queries, kv, sinks, scale, rows, pages, y] = job;
  const int64_t heads = queries.cols / kv.width;
  const int64_t compressed =
      kv.selection.cols > 0 ? kv.selection.cols : MostCompressedRows(kv.compressed, pages);
  RowPieces pieces;
  if (kv.window > 0) {
    pieces = RowPieces(kv.recent.format, kv.recent.windows) |
             RowPieces(kv.recent.format, kv.recent.fresh);
  }
  if (compressed > 0) pieces = pieces | RowPieces(kv.compressed.format, kv.compressed.data);
  Attend(gpu,
         {queries.data, y.data, y.rows, heads, static_cast<int>(kv.width),
          static_cast<int>(kv.value_width), scale, sinks.size > 0 ? sinks.data : nullptr},
         SharedRows{rows, pages, kv, RowCodec(kv.recent.format), RowCodec(kv.compressed.format),
                    heads},
         {1, heads, kv.window + compressed, pieces}, finish);
}

void MlaAttention(CudaBackend& gpu, Matrix<const float> queries, const MlaKv& kv,
                  DeviceSpan<const float> sinks, float scale, DeviceSpan<const TokenRow> rows,
                  Matrix<const int32_t> pages, Matrix<float> y) {
  AttendToSharedRows(gpu, {queries, kv, sinks, scale, rows, pages, y},
                     [&](const Attention& pass) { Merge(gpu.stream(), pass); });
}

void AttendAndPrepare(CudaBackend& gpu, const MlaJob& job, const RowRecipe& recipe, bool keeps) {
  RINGLET_CHECK(recipe.head_dim == job.kv.value_width);
  AttendToSharedRows(gpu, job, [&](const Attention& pass) {
    const bool last = pass.first_row + pass.rows == job.y.rows;
    Launch(gpu.stream(), MergeAndPrepareKernel,
           {.x = pass.rows * pass.heads + (keeps && last ? job.rows.size : 0),
            .threads = kRecipeThreads,
            .shared_bytes = recipe.rounding.bytes()},
           pass, Recipe(recipe), job.kv.recent, job.rows);
  });
}

}  // namespace

void BindAttention(CudaBackend& gpu) {
  gpu.WriteKvCache.Bind(WriteKvCache, gpu);
  gpu.RopeAndWriteKvCache.Bind(RopeAndWriteKvCache, gpu);
  gpu.AttendAndPrepare.Bind(AttendAndPrepare, gpu);
  gpu.PagedAttention.Bind(PagedAttention, gpu);
  gpu.MlaAttention.Bind(MlaAttention, gpu);
}

}  // namespace ringlet::kernels::cuda
