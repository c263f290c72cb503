// RMSNorm, RoPE and other operations along one row, or one head of it, with a block for each.
#include "kernels/cuda/exchange.cuh"
#include "kernels/cuda/row_recipe.cuh"
#include "kernels/ops/rules/activations.h"
#include "kernels/ops/rules/rows.h"

namespace ringlet::kernels::cuda {
namespace {

__global__ void ResolveRowsKernel(DeviceSpan<TokenRow> rows, Sequences sequences) {
  FollowPreviousKernel();
  const int64_t r = ThreadInGrid();
  if (r < rows.size) Resolve(rows[r], sequences);
}

__global__ void NarrowKernel(DeviceSpan<const float> x, uint16_t* y) {
  FollowPreviousKernel();
  for (int64_t i = ThreadInGrid(); i < x.size; i += gridDim.x * Threads())
    y[i] = static_cast<uint16_t>(PackBf16(x[i], 0));
}

__global__ void WidenKernel(const uint16_t* x, DeviceSpan<float> y) {
  FollowPreviousKernel();
  for (int64_t i = ThreadInGrid(); i < y.size; i += gridDim.x * Threads()) y[i] = FirstBf16(x[i]);
}

__global__ void AddAndNormKernel(Matrix<float> residual, Matrix<const float> update,
                                 DeviceSpan<const float> bias, float scale, const float* weight,
                                 float epsilon, TypedOutput y,
                                 const __grid_constant__ Phase adding) {
  FollowPreviousKernel();
  adding.CompleteRow(update.cols);
  float* state = residual.Row(blockIdx.x);
  for (int64_t i = Thread(); i < y.cols; i += Threads()) {
    state[i] += scale * (update.Row(blockIdx.x)[i] + (bias.size > 0 ? bias[i] : 0));
  }
  const float factor = InverseRms(state, y.cols, epsilon);
  for (int64_t i = Thread(); i < y.cols; i += Threads())
    SetValue(y, blockIdx.x, i, state[i] * factor * weight[i]);
}

__global__ void RopeCosSinKernel(DeviceSpan<const TokenRow> rows,
                                 DeviceSpan<const float> frequencies, float scale,
                                 Matrix<float> cos_sin) {
  FollowPreviousKernel();
  for (int64_t i = Thread(); i < frequencies.size; i += Threads()) {
    const float angle = static_cast<float>(rows[blockIdx.x].position) * frequencies[i];
    cos_sin.Row(blockIdx.x)[i] = scale * std::cos(angle);
    cos_sin.Row(blockIdx.x)[frequencies.size + i] = scale * std::sin(angle);
  }
}

__global__ void NormAndRopeKernel(Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm,
                                  float epsilon, Matrix<const float> cos_sin) {
  FollowPreviousKernel();
  NormAndRopeHead(x.Row(blockIdx.x) + blockIdx.y * head_dim, head_dim, norm, epsilon,
                  {cos_sin.Row(blockIdx.x), cos_sin.cols});
}

__global__ void SumSquaresKernel(Matrix<const float> x, int64_t head_dim, int64_t first_head,
                                 Matrix<float> squares, int64_t first_column) {
  FollowPreviousKernel();
  const float* head = x.Row(blockIdx.x) + (first_head + blockIdx.y) * head_dim;
  float sum = 0;
  for (int64_t i = Thread(); i < head_dim; i += Threads()) sum += head[i] * head[i];
  sum = BlockReduce(sum, Plus());
  if (Thread() == 0) squares.Row(blockIdx.x)[first_column + blockIdx.y] = sum;
}

__global__ void NormAcrossHeadsKernel(Matrix<float> x, int64_t head_dim,
                                      Matrix<const float> squares, int64_t first_column,
                                      int64_t heads, const float* weight, float epsilon) {
  FollowPreviousKernel();
  float sum = 0;
  for (int64_t h = 0; h < heads; ++h) sum += squares.Row(blockIdx.x)[first_column + h];
  const float factor = 1 / std::sqrt(sum / static_cast<float>(heads * head_dim) + epsilon);
  float* row = x.Row(blockIdx.x);
  for (int64_t i = Thread(); i < x.cols; i += Threads()) row[i] = row[i] * factor * weight[i];
}

__global__ void GateRowsKernel(Matrix<const float> x, OutputGate gate, TypedOutput y) {
  FollowPreviousKernel();
  const float* values = x.Row(blockIdx.x);
  const float* logits = gate.logits.Row(blockIdx.x + 1) - x.cols;
  const bool normed = gate.norm.size > 0;
  const float factor = normed ? InverseRms(values, x.cols, gate.epsilon) : 1;
  for (int64_t i = Thread(); i < x.cols; i += Threads()) {
    const float open = gate.silu ? Silu(logits[i]) : Sigmoid(logits[i]);
    SetValue(y, blockIdx.x, i, values[i] * factor * (normed ? gate.norm[i] : 1) * open);
  }
}

__global__ void TakeColumnsKernel(Matrix<const float> x, float scale, Matrix<float> y) {
  FollowPreviousKernel();
  for (int64_t i = Thread(); i < y.cols; i += Threads())
    y.Row(blockIdx.x)[i] = scale * x.Row(blockIdx.x)[i];
}

__global__ void GatherRowsKernel(TypedInput x, const LogitRequest* requests, Matrix<float> y) {
  FollowPreviousKernel();
  const int32_t row = requests[blockIdx.x].row;
  for (int64_t i = Thread(); i < x.cols; i += Threads()) y.Row(blockIdx.x)[i] = ValueAt(x, row, i);
}

void ResolveRows(CudaBackend& gpu, DeviceSpan<TokenRow> rows, const Sequences& sequences) {
  Launch(gpu.stream(), ResolveRowsKernel, {.x = DivideUp(rows.size, 64), .threads = 64}, rows,
         sequences);
}

void AddAndNorm(CudaBackend& gpu, Matrix<float> residual, Matrix<const float> update,
                DeviceSpan<const float> bias, float scale, DeviceSpan<const float> weight,
                float epsilon, TypedOutput y) {
  Launch(gpu.stream(), AddAndNormKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, residual,
         update, bias, scale, weight.data, epsilon, y, Phase());
}

void SumAndNorm(CudaBackend& gpu, Matrix<float> residual, const Update& update,
                DeviceSpan<const float> bias, float scale, DeviceSpan<const float> weight,
                float epsilon, TypedOutput y) {
  Launch(gpu.stream(), AddAndNormKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, residual,
         update.values, bias, scale, weight.data, epsilon, y, Phase::Adding(gpu, update));
}

void NarrowToBf16(CudaBackend& gpu, DeviceSpan<const float> x, uint16_t* y) {
  Launch(gpu.stream(), NarrowKernel, {.x = DivideUp(x.size, 4096)}, x, y);
}

void WidenBf16(CudaBackend& gpu, const uint16_t* x, DeviceSpan<float> y) {
  Launch(gpu.stream(), WidenKernel, {.x = DivideUp(y.size, 4096)}, x, y);
}

void RopeCosSin(CudaBackend& gpu, DeviceSpan<const TokenRow> rows,
                DeviceSpan<const float> frequencies, float scale, Matrix<float> cos_sin) {
  Launch(gpu.stream(), RopeCosSinKernel, {.x = frequencies.size > 0 ? rows.size : 0, .threads = 64},
         rows, frequencies, scale, cos_sin);
}

void NormAndRope(CudaBackend& gpu, Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm,
                 float epsilon, Matrix<const float> cos_sin) {
  Launch(gpu.stream(), NormAndRopeKernel,
         {.x = x.rows, .y = x.cols / head_dim, .threads = ThreadsFor(head_dim)}, x, head_dim, norm,
         epsilon, cos_sin);
}

void SumSquares(CudaBackend& gpu, Matrix<const float> x, int64_t head_dim, int64_t first_head,
                Matrix<float> squares, int64_t first_column) {
  Launch(gpu.stream(), SumSquaresKernel,
         {.x = x.rows,
          .y = std::max<int64_t>(0, x.cols / head_dim - first_head),
          .threads = ThreadsFor(head_dim)},
         x, head_dim, first_head, squares, first_column);
}

void NormAcrossHeads(CudaBackend& gpu, Matrix<float> x, int64_t head_dim,
                     Matrix<const float> squares, int64_t first_column, int64_t heads,
                     DeviceSpan<const float> weight, float epsilon) {
  Launch(gpu.stream(), NormAcrossHeadsKernel, {.x = x.rows, .threads = ThreadsFor(x.cols)}, x,
         head_dim, squares, first_column, heads, weight.data, epsilon);
}

void GateRows(CudaBackend& gpu, Matrix<const float> x, const OutputGate& gate, TypedOutput y) {
  Launch(gpu.stream(), GateRowsKernel, {.x = x.rows, .threads = ThreadsFor(x.cols)}, x, gate, y);
}

void TakeColumns(CudaBackend& gpu, Matrix<const float> x, float scale, Matrix<float> y) {
  Launch(gpu.stream(), TakeColumnsKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, x, scale,
         y);
}

void GatherRows(CudaBackend& gpu, TypedInput x, DeviceSpan<const LogitRequest> requests,
                Matrix<float> y) {
  Launch(gpu.stream(), GatherRowsKernel, {.x = requests.size, .threads = ThreadsFor(x.cols)}, x,
         requests.data, y);
}

}  // namespace

void BindRows(CudaBackend& gpu) {
  gpu.ResolveRows.Bind(ResolveRows, gpu);
  gpu.AddAndNorm.Bind(AddAndNorm, gpu);
  gpu.SumAndNorm.Bind(SumAndNorm, gpu);
  gpu.NarrowToBf16.Bind(NarrowToBf16, gpu);
  gpu.WidenBf16.Bind(WidenBf16, gpu);
  gpu.RopeCosSin.Bind(RopeCosSin, gpu);
  gpu.NormAndRope.Bind(NormAndRope, gpu);
  gpu.SumSquares.Bind(SumSquares, gpu);
  gpu.NormAcrossHeads.Bind(NormAcrossHeads, gpu);
  gpu.GateRows.Bind(GateRows, gpu);
  gpu.TakeColumns.Bind(TakeColumns, gpu);
  gpu.GatherRows.Bind(GatherRows, gpu);
}

}  // namespace ringlet::kernels::cuda
