// Gated streams, and the mix over depth. Each operation is one launch.
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/numbers.cuh"
#include "kernels/ops/rules/activations.h"
#include "kernels/ops/rules/convolution.h"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kChannelThreads = 128;

// Block (x, y) is a row and some of its channels, with a thread for each.
Grid GridOfChannels(int64_t rows, int64_t channels) {
  return {.x = rows, .y = DivideUp(channels, kChannelThreads), .threads = kChannelThreads};
}

__device__ int64_t OwnChannel() { return int64_t{blockIdx.y} * Threads() + Thread(); }

// Block (x, y) is a row and a stream.
__global__ void NormStreamsKernel(TypedInput x, int64_t width, const float* weight, float epsilon,
                                  Matrix<float> y, int64_t first_column) {
  FollowPreviousKernel();
  const int64_t first = blockIdx.y * width;
  const auto value_of = [&](int64_t i) { return ValueAt(x, blockIdx.x, first + i); };
  const float factor = InverseRmsOf(value_of, width, epsilon);
  for (int64_t i = Thread(); i < width; i += Threads())
    y.Row(blockIdx.x)[first_column + first + i] = value_of(i) * factor * weight[first + i];
}

__global__ void MixStreamsKernel(Matrix<const float> x, Matrix<const float> gates, TypedOutput y) {
  FollowPreviousKernel();
  if (OwnChannel() >= y.cols) return;
  float sum = 0;
  for (int64_t i = OwnChannel(); i < x.cols; i += y.cols)
    sum += Sigmoid(gates.Row(blockIdx.x)[i]) * x.Row(blockIdx.x)[i];
  SetValue(y, blockIdx.x, OwnChannel(),
           static_cast<float>(y.cols) / static_cast<float>(x.cols) * sum);
}

__global__ void AddToStreamsKernel(Matrix<float> residual, Matrix<const float> update,
                                   Matrix<const float> gates) {
  FollowPreviousKernel();
  if (OwnChannel() >= update.cols) return;
  const float added = 2 * update.Row(blockIdx.x)[OwnChannel()];
  for (int64_t i = 0; i < gates.cols; ++i)
    residual.Row(blockIdx.x)[i * update.cols + OwnChannel()] +=
        Sigmoid(gates.Row(blockIdx.x)[i]) * added;
}

__global__ void AddConvolvedKernel(ShortConv conv, DeviceSpan<const TokenRow> rows,
                                   int64_t first_row, Matrix<float> y) {
  FollowPreviousKernel();
  if (OwnChannel() >= y.cols) return;
  y.Row(blockIdx.x)[OwnChannel()] +=
      Silu(ConvTaps(conv, rows, first_row + blockIdx.x)(OwnChannel()));
}

// A block for each row, with an online softmax into the update. A thread reads only its own
// channels.
__global__ void MixDepthsKernel(Matrix<float> residual, Matrix<float> update, DepthMix mix,
                                TypedOutput y) {
  FollowPreviousKernel();
  const int64_t hidden = y.cols;
  float* mixed = update.Row(blockIdx.x);
  float* running = residual.Row(blockIdx.x) + mix.entry * hidden;
  for (int64_t i = Thread(); i < hidden; i += Threads()) {
    running[i] = (mix.starts ? 0 : running[i]) + mixed[i];
    mixed[i] = 0;
  }
  float largest = -std::numeric_limits<float>::max();
  float total = 0;
  for (const float* entry = residual.Row(blockIdx.x); entry <= running; entry += hidden) {
    float dot = 0;
    for (int64_t i = Thread(); i < hidden; i += Threads())
      dot += entry[i] * mix.score_norm[i] * mix.projection[i];
    dot = BlockReduce(dot, Plus());
    const float score = dot * InverseRms(entry, hidden, mix.epsilon);
    const float kept = std::exp(largest - Max(largest, score));
    largest = Max(largest, score);
    const float odds = std::exp(score - largest);
    total = total * kept + odds;
    for (int64_t i = Thread(); i < hidden; i += Threads())
      mixed[i] = mixed[i] * kept + odds * entry[i];
  }
  const float share = 1 / total;
  const auto value_of = [&](int64_t i) { return share * mixed[i]; };
  const float factor = InverseRmsOf(value_of, hidden, mix.epsilon);
  for (int64_t i = Thread(); i < hidden; i += Threads())
    SetValue(y, blockIdx.x, i, value_of(i) * factor * mix.norm[i]);
}

void NormStreams(CudaBackend& gpu, TypedInput x, int64_t width, DeviceSpan<const float> weight,
                 float epsilon, Matrix<float> y, int64_t first_column) {
  Launch(gpu.stream(), NormStreamsKernel,
         {.x = x.rows, .y = weight.size / width, .threads = ThreadsFor(width)}, x, width,
         weight.data, epsilon, y, first_column);
}

void MixStreams(CudaBackend& gpu, Matrix<const float> x, Matrix<const float> gates, TypedOutput y) {
  Launch(gpu.stream(), MixStreamsKernel, GridOfChannels(y.rows, y.cols), x, gates, y);
}

void AddToStreams(CudaBackend& gpu, Matrix<float> residual, Matrix<const float> update,
                  Matrix<const float> gates) {
  Launch(gpu.stream(), AddToStreamsKernel, GridOfChannels(residual.rows, update.cols), residual,
         update, gates);
}

void AddConvolved(CudaBackend& gpu, const ShortConv& conv, DeviceSpan<const TokenRow> rows,
                  int64_t first_row, Matrix<float> y) {
  Launch(gpu.stream(), AddConvolvedKernel, GridOfChannels(y.rows, y.cols), conv, rows, first_row,
         y);
}

void MixDepths(CudaBackend& gpu, Matrix<float> residual, Matrix<float> update, const DepthMix& mix,
               TypedOutput y) {
  Launch(gpu.stream(), MixDepthsKernel, {.x = y.rows, .threads = ThreadsFor(y.cols)}, residual,
         update, mix, y);
}

}  // namespace

void BindStreams(CudaBackend& gpu) {
  gpu.NormStreams.Bind(NormStreams, gpu);
  gpu.MixStreams.Bind(MixStreams, gpu);
  gpu.AddToStreams.Bind(AddToStreams, gpu);
  gpu.AddConvolved.Bind(AddConvolved, gpu);
  gpu.MixDepths.Bind(MixDepths, gpu);
}

}  // namespace ringlet::kernels::cuda
