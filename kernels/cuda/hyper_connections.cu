// Hyper-connections (mHC), and Engram's gate into the residual's copies. Each is one launch.
#include "core/tiles.h"
#include "kernels/cuda/exchange.cuh"
#include "kernels/cuda/numbers.cuh"
#include "kernels/ops/rules/hyper_connections.h"

namespace ringlet::kernels::cuda {
namespace {

// Rows that share one read of the weights, and warps in a block that computes coefficients.
constexpr int kWeighRows = 8;

// A warp, with a lane for each row or column of the matrix.
__device__ void Sinkhorn(float* matrix, const HcWeights& weights) {
  const int64_t n = weights.hc_mult;
  if (Lane() < n) BeginSinkhorn(matrix + Lane() * n, n, weights.epsilon);
  for (int64_t round = 0; round < weights.iterations; ++round) {
    __syncwarp();
    if (round > 0 && Lane() < n) DivideBySum(matrix + Lane() * n, n, 1, weights.epsilon);
    __syncwarp();
    if (Lane() < n) DivideBySum(matrix + Lane(), n, n, weights.epsilon);
  }
}

// Block (x, y) takes kWeighRows rows through slice y of the columns. The sum of squares is one more
// output. The last block of the slices adds them up, and a warp finishes each row.
//   partials  [blocks of rows, slices, kWeighRows, outputs + 1]; unused with one slice
__global__ void __launch_bounds__(kWeighRows* kLanes)
    HcCoefficientsKernel(Matrix<const float> residual, HcWeights weights,
                         Matrix<float> coefficients, float* partials, unsigned* counters) {
  FollowPreviousKernel();
  const auto outputs = static_cast<int>(weights.base.size);
  const int sums = kWeighRows * (outputs + 1);
  const int64_t first_row = int64_t{blockIdx.x} * kWeighRows;
  const int64_t rows = Min<int64_t>(kWeighRows, residual.rows - first_row);
  const int64_t slice = RoundUp(DivideUp(residual.cols, gridDim.y), kLanes);
  const int64_t end = Min(residual.cols, (blockIdx.y + 1) * slice);
  float* z = Shared<float>();

  for (int output = Warp(); output <= outputs; output += Warps()) {
    float dots[kWeighRows] = {};
#pragma unroll 4
    for (int64_t i = blockIdx.y * slice + Lane(); i < end; i += kLanes) {
      const float weight = output < outputs ? weights.function[output * residual.cols + i] : 0;
#pragma unroll
      for (int r = 0; r < kWeighRows; ++r) {
        const float x = r < rows ? residual.Row(first_row + r)[i] : 0;
        dots[r] += x * (output < outputs ? weight : x);
      }
    }
#pragma unroll
    for (int r = 0; r < kWeighRows; ++r) {
      const float dot = r < rows ? WarpReduce(dots[r], Plus()) : 0;
      if (Lane() == 0) z[r * (outputs + 1) + output] = dot;
    }
  }
  __syncthreads();
  if (gridDim.y > 1) {
    partials += int64_t{blockIdx.x} * gridDim.y * sums;
    for (int i = Thread(); i < sums; i += Threads()) partials[blockIdx.y * sums + i] = z[i];
    if (!LastToArrive(&counters[blockIdx.x], gridDim.y)) return;
    for (int i = Thread(); i < sums; i += Threads()) {
      float sum = 0;
      for (unsigned part = 0; part < gridDim.y; ++part) sum += __ldcg(&partials[part * sums + i]);
      z[i] = sum;
    }
    __syncthreads();
  }

  if (Warp() >= rows) return;
  z += Warp() * (outputs + 1);
  const float norm =
      1 / std::sqrt(z[outputs] / static_cast<float>(residual.cols) + weights.norm_epsilon);
  for (int i = Lane(); i < outputs; i += kLanes) z[i] = HcCoefficient(weights, i, z[i] * norm);
  __syncwarp();
  if (outputs > weights.hc_mult) Sinkhorn(z + 2 * weights.hc_mult, weights);
  __syncwarp();
  for (int i = Lane(); i < outputs; i += kLanes) coefficients.Row(first_row + Warp())[i] = z[i];
}

// Of the block's row.
__device__ void MixChannel(Matrix<float> residual, Matrix<const float> update,
                           Matrix<const float> coefficients, int n, int64_t channel) {
  float* x = residual.Row(blockIdx.x) + channel;
  const float added = update.Row(blockIdx.x)[channel];
  if (coefficients.cols == 0) {
    for (int j = 0; j < n; ++j) x[j * update.cols] = added;
    return;
  }
  const float* post = coefficients.Row(blockIdx.x) + n;
  float before[kMaxHcMult];
#pragma unroll
  for (int i = 0; i < kMaxHcMult; ++i) before[i] = i < n ? x[i * update.cols] : 0;
  for (int j = 0; j < n; ++j) {
    float sum = post[j] * added;
#pragma unroll
    for (int i = 0; i < kMaxHcMult; ++i) sum += i < n ? post[n + i * n + j] * before[i] : 0;
    x[j * update.cols] = sum;
  }
}

__global__ void HcPostKernel(Matrix<float> residual, Matrix<const float> update,
                             Matrix<const float> coefficients, int n) {
  FollowPreviousKernel();
  const int64_t channel = int64_t{blockIdx.y} * Threads() + Thread();
  if (channel < update.cols) MixChannel(residual, update, coefficients, n, channel);
}

// A thread reads only its own channels: Thread() + i * Threads().
__device__ void CollapseRow(Matrix<const float> residual, Matrix<const float> coefficients,
                            DeviceSpan<const float> norm, float epsilon, TypedOutput y) {
  const auto n = static_cast<int>(coefficients.cols > 0 ? residual.cols / y.cols : 0);
  const float* x = residual.Row(blockIdx.x);
  const auto sum_at = [&](int64_t channel) {  // Made twice, since y may be too narrow to hold it.
    float sum = n == 0 ? x[channel] : 0;
    for (int i = 0; i < n; ++i) sum += coefficients.Row(blockIdx.x)[i] * x[i * y.cols + channel];
    return sum;
  };
  const float factor = norm.size > 0 ? InverseRmsOf(sum_at, y.cols, epsilon) : 1;
  for (int64_t channel = Thread(); channel < y.cols; channel += Threads())
    SetValue(y, blockIdx.x, channel,
             sum_at(channel) * factor * (norm.size > 0 ? norm[channel] : 1));
}

__global__ void HcPreKernel(Matrix<const float> residual, Matrix<const float> coefficients,
                            DeviceSpan<const float> norm, float epsilon, TypedOutput y) {
  FollowPreviousKernel();
  CollapseRow(residual, coefficients, norm, epsilon, y);
}

__global__ void SumAndMixKernel(Matrix<float> residual, Matrix<const float> update,
                                Matrix<const float> coefficients, DeviceSpan<const float> norm,
                                float epsilon, TypedOutput y,
                                const __grid_constant__ Phase adding) {
  FollowPreviousKernel();
  adding.CompleteRow(y.cols);
  const auto n = static_cast<int>(residual.cols / y.cols);
  for (int64_t channel = Thread(); channel < y.cols; channel += Threads())
    MixChannel(residual, update, coefficients, n, channel);
  CollapseRow(residual, coefficients, norm, epsilon, y);
}

__global__ void HcMeanKernel(Matrix<const float> residual, int64_t hidden, Matrix<float> y,
                             int64_t first_column) {
  FollowPreviousKernel();
  const float share = static_cast<float>(hidden) / static_cast<float>(residual.cols);
  for (int64_t channel = Thread(); channel < hidden; channel += Threads()) {
    float sum = 0;
    for (int64_t i = channel; i < residual.cols; i += hidden) sum += residual.Row(blockIdx.x)[i];
    y.Row(blockIdx.x)[first_column + channel] = share * sum;
  }
}

// A block for each copy of each row's residual.
__global__ void EngramGateKernel(Matrix<float> residual, Matrix<float> memory,
                                 const float* query_weight, const float* key_weight,
                                 float epsilon) {
  FollowPreviousKernel();
  const int64_t hidden = memory.cols - residual.cols;
  const int64_t first = blockIdx.y * hidden;
  float* copy = residual.Row(blockIdx.x) + first;
  float* key = memory.Row(blockIdx.x) + first;
  float match = 0;
  for (int64_t i = Thread(); i < hidden; i += Threads())
    match += copy[i] * key[i] * key_weight[first + i] * query_weight[first + i];
  match = BlockReduce(match, Plus()) / std::sqrt(static_cast<float>(hidden));
  match *= InverseRms(key, hidden, epsilon);
  const float gate = EngramGateOf(match * InverseRms(copy, hidden, epsilon));
  const float* value = memory.Row(blockIdx.x) + residual.cols;
  for (int64_t i = Thread(); i < hidden; i += Threads()) copy[i] += key[i] = gate * value[i];
}

void HcCoefficients(CudaBackend& gpu, Matrix<const float> residual, const HcWeights& weights,
                    Matrix<float> coefficients) {
  const int64_t blocks = DivideUp(residual.rows, kWeighRows);
  const int64_t bytes = kWeighRows * (weights.base.size + 1) * int64_t{sizeof(float)};
  const int slices =
      SplitsFor(blocks, std::min<int64_t>(512, gpu.scratch().bytes / bytes),
                std::min<int64_t>(gpu.scratch().may_split ? 64 : 1, residual.cols / 256));
  Launch(gpu.stream(), HcCoefficientsKernel, {blocks, slices, 1, kWeighRows * kLanes, bytes},
         residual, weights, coefficients, reinterpret_cast<float*>(gpu.scratch().data),
         gpu.scratch().counters);
}

void HcPost(CudaBackend& gpu, Matrix<float> residual, Matrix<const float> update,
            Matrix<const float> coefficients) {
  Launch(gpu.stream(), HcPostKernel,
         {.x = residual.rows, .y = DivideUp(update.cols, 128), .threads = 128}, residual, update,
         coefficients, static_cast<int>(residual.cols / update.cols));
}

void HcPre(CudaBackend& gpu, Matrix<const float> residual, Matrix<const float> coefficients,
           DeviceSpan<const float> norm, float epsilon, TypedOutput y) {
  Launch(gpu.stream(), HcPreKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, residual,
         coefficients, norm, epsilon, y);
}

void SumAndMix(CudaBackend& gpu, Matrix<float> residual, const Update& update,
               Matrix<const float> coefficients, DeviceSpan<const float> norm, float epsilon,
               TypedOutput y) {
  Launch(gpu.stream(), SumAndMixKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, residual,
         update.values, coefficients, norm, epsilon, y, Phase::Adding(gpu, update));
}

void HcMean(CudaBackend& gpu, Matrix<const float> residual, int64_t hidden, Matrix<float> y,
            int64_t first_column) {
  Launch(gpu.stream(), HcMeanKernel, {.x = residual.rows, .threads = ThreadsFor(hidden)}, residual,
         hidden, y, first_column);
}

void EngramGate(CudaBackend& gpu, Matrix<float> residual, Matrix<float> memory,
                DeviceSpan<const float> query_weight, DeviceSpan<const float> key_weight,
                float epsilon) {
  const int64_t hidden = memory.cols - residual.cols;
  Launch(gpu.stream(), EngramGateKernel,
         {.x = residual.rows, .y = residual.cols / hidden, .threads = ThreadsFor(hidden)}, residual,
         memory, query_weight.data, key_weight.data, epsilon);
}

}  // namespace

void BindHyperConnections(CudaBackend& gpu) {
  gpu.HcCoefficients.Bind(HcCoefficients, gpu);
  gpu.HcPost.Bind(HcPost, gpu);
  gpu.HcPre.Bind(HcPre, gpu);
  gpu.SumAndMix.Bind(SumAndMix, gpu);
  gpu.HcMean.Bind(HcMean, gpu);
  gpu.EngramGate.Bind(EngramGate, gpu);
}

}  // namespace ringlet::kernels::cuda
