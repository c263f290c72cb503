// The KV rows of MLA and sparse attention: their norm and RoPE, quantisation, and the compressor.
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/row_recipe.cuh"

namespace ringlet::kernels::cuda {
namespace {

__global__ void PrepareRowsKernel(Matrix<float> x, const __grid_constant__ Recipe recipe,
                                  const TokenRow* rows) {
  FollowPreviousKernel();
  recipe.Apply(x.Row(blockIdx.x) + blockIdx.y * recipe.steps.head_dim, rows[blockIdx.x].position);
}

__global__ void QuantizeRowsKernel(Matrix<const float> x, RowCodec codec, std::byte* packed) {
  FollowPreviousKernel();
  codec.Pack(x.Row(blockIdx.x), packed + int64_t{blockIdx.x} * codec.bytes);
}

__global__ void DequantizeRowsKernel(const std::byte* packed, RowCodec codec, Matrix<float> y) {
  FollowPreviousKernel();
  for (int i = Thread(); i < codec.width; i += Threads()) {
    y.Row(blockIdx.x)[i] = codec.Channel(packed + int64_t{blockIdx.x} * codec.bytes, i);
  }
}

__global__ void WriteWindowKernel(SlidingWindow recent, DeviceSpan<const TokenRow> rows) {
  FollowPreviousKernel();
  WriteToWindow(recent, rows, blockIdx.x);
}

// A block for each piece.
__global__ void CopySnapshotKernel(const SnapshotPiece* pieces, SnapshotCopy copy) {
  FollowPreviousKernel();
  if (!IsDue(copy)) return;
  const SnapshotPiece piece = pieces[blockIdx.x];
  const auto [to, from] = CopyOf(piece, copy);
  CopyInBlock(to, from, piece.bytes);
}

// One channel of the compressed row that rows[r] completes, by an online softmax.
__device__ float PooledChannel(const CompressorState& compressor, DeviceSpan<const TokenRow> rows,
                               int64_t r, int64_t channel, int64_t width) {
  const int64_t ratio = compressor.ratio;
  if (!EndsCompressedRow(rows[r], ratio)) return 0;
  const int64_t end = rows[r].position + 1;
  float largest = -std::numeric_limits<float>::max();
  float total = 0;
  float pooled = 0;
  for (int64_t t = Max<int64_t>(0, end - (compressor.overlap ? 2 * ratio : ratio)); t < end; ++t) {
    const int64_t at = channel + (compressor.overlap && t >= end - ratio ? width : 0);
    const auto read = [&](const SlidingWindow& recent) {
      return reinterpret_cast<const float*>(RecentRow(recent, rows, r, t))[at];
    };
    float gate = compressor.gates.format.width > 0 ? read(compressor.gates) : 0;
    if (compressor.bias.size > 0)
      gate += compressor.bias[t % ratio * compressor.gates.format.width + at];
    const float kept = std::exp(largest - Max(largest, gate));
    largest = Max(largest, gate);
    const float weight = std::exp(gate - largest);
    total = total * kept + weight;
    pooled = pooled * kept + weight * read(compressor.values);
  }
  return pooled / total;
}

__global__ void CompressKvKernel(CompressorState compressor, DeviceSpan<const TokenRow> rows,
                                 Matrix<float> y) {
  FollowPreviousKernel();
  const int64_t channel = int64_t{blockIdx.y} * Threads() + Thread();
  if (channel < y.cols)
    y.Row(blockIdx.x)[channel] = PooledChannel(compressor, rows, blockIdx.x, channel, y.cols);
}

// The arguments of PrepareSeveral.
struct Several {
  struct Job {
    bool pools = false;
    CompressorState compressor;
    Matrix<float> x;
    Recipe recipe;
    DeviceSpan<const TokenRow> rows;
    std::byte* fresh = nullptr;
    CompressedKv cache;
    RowCodec stored{quant::RowFormat{}};
    int heads = 0;
  };

  Job jobs[RowJob::kMost];
  SlidingWindow windows[WindowWrites::kMost];
  DeviceSpan<const TokenRow> window_rows;
  Matrix<const int32_t> pages;
};

// Block (x, y) is a row, and a head of one of the jobs or, after all of those, a window.
__global__ void PrepareSeveralKernel(const __grid_constant__ Several several) {
  FollowPreviousKernel();
  const int64_t r = blockIdx.x;
  auto index = static_cast<int>(blockIdx.y);
  const Several::Job* job = several.jobs;
  for (; job < several.jobs + RowJob::kMost && index >= job->heads; ++job) index -= job->heads;
  if (job == several.jobs + RowJob::kMost) {
    if (r < several.window_rows.size) WriteToWindow(several.windows[index], several.window_rows, r);
    return;
  }
  if (r >= job->x.rows) return;
  const int64_t width = job->recipe.steps.head_dim;
  float* head = job->x.Row(r) + index * width;
  for (int64_t i = Thread(); job->pools && i < width; i += Threads())
    head[i] = PooledChannel(job->compressor, job->rows, r, index * width + i, job->x.cols);
  const TokenRow row = job->rows[r];
  job->recipe.Apply(head, row.position);
  if (job->fresh != nullptr) job->stored.Pack(head, job->fresh + r * job->stored.bytes);
  if (job->cache.data == nullptr || !EndsCompressedRow(row, job->cache.ratio)) return;
  job->stored.Pack(head, CompressedRow(job->cache, several.pages.Row(row.slot),
                                       row.position / job->cache.ratio));
}

__global__ void WriteCompressedKvKernel(Matrix<const float> x, const TokenRow* rows,
                                        Matrix<const int32_t> pages, CompressedKv compressed,
                                        RowCodec codec) {
  FollowPreviousKernel();
  const TokenRow row = rows[blockIdx.x];
  if (!EndsCompressedRow(row, compressed.ratio)) return;
  codec.Pack(x.Row(blockIdx.x),
             CompressedRow(compressed, pages.Row(row.slot), row.position / compressed.ratio));
}

__global__ void ExpandSelectionKernel(Matrix<const ScoredIndex> pools, int pool_tokens,
                                      const TokenRow* rows, Matrix<ScoredIndex> tokens) {
  FollowPreviousKernel();
  const int64_t r = blockIdx.x;
  const int count = SelectedCount(pools, r);
  for (int place = Thread(); place < tokens.cols; place += Threads())
    tokens.Row(r)[place] = {
        0, ExpandedToken(pools.Row(r), count, pool_tokens, rows[r].position, place)};
}

void ExpandSelection(CudaBackend& gpu, Matrix<const ScoredIndex> pools, int64_t pool_tokens,
                     DeviceSpan<const TokenRow> rows, Matrix<ScoredIndex> tokens) {
  Launch(gpu.stream(), ExpandSelectionKernel,
         {.x = tokens.rows, .threads = ThreadsFor(tokens.cols)}, pools,
         static_cast<int>(pool_tokens), rows.data, tokens);
}

void PrepareRows(CudaBackend& gpu, Matrix<float> x, const RowRecipe& recipe,
                 DeviceSpan<const TokenRow> rows) {
  if (x.cols == 0) return;
  Launch(gpu.stream(), PrepareRowsKernel,
         {x.rows, x.cols / recipe.head_dim, 1, kRecipeThreads, recipe.rounding.bytes()}, x,
         Recipe(recipe), rows.data);
}

void PrepareSeveral(CudaBackend& gpu, std::span<const RowJob> jobs, Matrix<const int32_t> pages,
                    const WindowWrites& writes) {
  RINGLET_CHECK(jobs.size() <= RowJob::kMost && writes.windows.size() <= WindowWrites::kMost);
  Several several{.window_rows = writes.rows, .pages = pages};
  Grid grid{.x = writes.rows.size, .y = 0, .threads = kRecipeThreads};
  for (Several::Job* to = several.jobs; const RowJob& job : jobs) {
    if (job.x.cols == 0) continue;
    const CompressedKv cache = job.cache != nullptr ? *job.cache : CompressedKv{};
    *to = {job.compressor != nullptr,
           job.compressor != nullptr ? *job.compressor : CompressorState{},
           job.x,
           Recipe(job.recipe),
           job.rows,
           job.window != nullptr ? job.window->fresh : nullptr,
           cache,
           RowCodec(job.window != nullptr ? job.window->format : cache.format),
           static_cast<int>(job.x.cols / job.recipe.head_dim)};
    grid.x = std::max(grid.x, job.x.rows);
    grid.y += to++->heads;
    grid.shared_bytes = std::max(grid.shared_bytes, job.recipe.rounding.bytes());
  }
  for (SlidingWindow* to = several.windows; const SlidingWindow& window : writes.windows) {
    if (window.format.width * window.kept == 0) continue;
    *to++ = window;
    ++grid.y;
  }
  Launch(gpu.stream(), PrepareSeveralKernel, grid, several);
}

void QuantizeRows(CudaBackend& gpu, Matrix<const float> x, const quant::RowFormat& format,
                  std::byte* packed) {
  Launch(gpu.stream(), QuantizeRowsKernel, {.x = x.rows, .threads = ThreadsFor(x.cols)}, x,
         RowCodec(format), packed);
}

void DequantizeRows(CudaBackend& gpu, const std::byte* packed, const quant::RowFormat& format,
                    Matrix<float> y) {
  Launch(gpu.stream(), DequantizeRowsKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, packed,
         RowCodec(format), y);
}

void WriteWindow(CudaBackend& gpu, const SlidingWindow& recent, DeviceSpan<const TokenRow> rows) {
  Launch(gpu.stream(), WriteWindowKernel,
         {.x = rows.size, .threads = ThreadsFor(recent.format.bytes())}, recent, rows);
}

void CompressKv(CudaBackend& gpu, const CompressorState& compressor,
                DeviceSpan<const TokenRow> rows, Matrix<float> y) {
  Launch(gpu.stream(), CompressKvKernel, {.x = y.rows, .y = DivideUp(y.cols, 64), .threads = 64},
         compressor, rows, y);
}

void WriteCompressedKv(CudaBackend& gpu, Matrix<const float> x, DeviceSpan<const TokenRow> rows,
                       Matrix<const int32_t> pages, const CompressedKv& compressed) {
  Launch(gpu.stream(), WriteCompressedKvKernel, {.x = x.rows, .threads = ThreadsFor(x.cols)}, x,
         rows.data, pages, compressed, RowCodec(compressed.format));
}

void CopySnapshot(CudaBackend& gpu, DeviceSpan<const SnapshotPiece> pieces,
                  const SnapshotCopy& copy) {
  Launch(gpu.stream(), CopySnapshotKernel, {.x = pieces.size, .threads = 256}, pieces.data, copy);
}

}  // namespace

void BindKvCache(CudaBackend& gpu) {
  gpu.PrepareRows.Bind(PrepareRows, gpu);
  gpu.PrepareSeveral.Bind(PrepareSeveral, gpu);
  gpu.QuantizeRows.Bind(QuantizeRows, gpu);
  gpu.DequantizeRows.Bind(DequantizeRows, gpu);
  gpu.WriteWindow.Bind(WriteWindow, gpu);
  gpu.CompressKv.Bind(CompressKv, gpu);
  gpu.WriteCompressedKv.Bind(WriteCompressedKv, gpu);
  gpu.ExpandSelection.Bind(ExpandSelection, gpu);
  gpu.CopySnapshot.Bind(CopySnapshot, gpu);
}

}  // namespace ringlet::kernels::cuda
