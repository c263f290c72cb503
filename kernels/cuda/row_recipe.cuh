#pragma once

#include "kernels/cuda/numbers.cuh"
#include "kernels/ops/rules/kv_cache.h"

// What a whole block does to one head or one row, in the kernels that fuse such steps.
namespace ringlet::kernels::cuda {

// A norm's bits depend on the threads that share it, so all blocks that apply a recipe have these.
inline constexpr int kRecipeThreads = 128;

__device__ inline void NormHead(float* head, const RowRecipe& recipe) {
  if (recipe.norm_bias.size > 0) {
    float sum = 0;
    for (int64_t i = Thread(); i < recipe.normed; i += Threads()) sum += head[i];
    const float mean = BlockReduce(sum, Plus()) / static_cast<float>(recipe.normed);
    for (int64_t i = Thread(); i < recipe.normed; i += Threads()) head[i] -= mean;
  }
  Normalise(head, recipe.norm.data, recipe.epsilon, recipe.normed, head);
  for (int64_t i = Thread(); i < recipe.norm_bias.size; i += Threads())
    head[i] += recipe.norm_bias[i];
}

__device__ inline void ApplyRope(float* head, const RowRecipe& recipe, int32_t position) {
  const int64_t pairs = recipe.frequencies.size;
  for (int64_t i = Thread(); i < pairs; i += Threads()) {
    const float angle =
        static_cast<float>(position + recipe.position_offset) * recipe.frequencies[i];
    const float cos = recipe.rope_scale * std::cos(angle);
    const float sin =
        (recipe.inverse_rope ? -recipe.rope_scale : recipe.rope_scale) * std::sin(angle);
    const RopePair pair = RopePairOf(recipe, i);
    const float first = head[pair.first];
    head[pair.first] = first * cos - head[pair.second] * sin;
    head[pair.second] = first * sin + head[pair.second] * cos;
  }
}

__device__ inline void Hadamard(float* values, int size) {
  for (int half = 1; half < size; half *= 2) {
    __syncthreads();
    for (int pair = Thread(); pair < size / 2; pair += Threads()) {
      const int i = 2 * pair - (pair & (half - 1));
      const float first = values[i];
      values[i] = first + values[i + half];
      values[i + half] = first - values[i + half];
    }
  }
  __syncthreads();
  for (int i = Thread(); i < size; i += Threads())
    values[i] *= 1 / std::sqrt(static_cast<float>(size));
}

// A RowRecipe, as a kernel's argument.
struct Recipe {
  Recipe() : Recipe(RowRecipe{}) {}
  explicit Recipe(const RowRecipe& recipe) : steps(recipe), rounding(recipe.rounding) {}

  // Shared memory has room for `rounding.bytes`.
  __device__ void Apply(float* head, int32_t position) const {
    if (steps.normed > 0) NormHead(head, steps);
    __syncthreads();
    ApplyRope(head, steps, position);
    if (steps.hadamard) Hadamard(head, static_cast<int>(steps.head_dim));
    __syncthreads();
    if (rounding.coded == 0) return;
    rounding.Pack(head, Shared<std::byte>());
    __syncthreads();
    for (int i = Thread(); i < rounding.width; i += Threads())
      head[i] = rounding.Channel(Shared<std::byte>(), i);
    __syncthreads();
  }

  RowRecipe steps;
  RowCodec rounding;
};

__device__ inline void WriteToWindow(const SlidingWindow& recent, DeviceSpan<const TokenRow> rows,
                                     int64_t r) {
  std::byte* place = WindowPlace(recent, rows, r);
  if (place == nullptr) return;
  const int64_t bytes = recent.format.bytes();
  CopyInBlock(place, recent.fresh + r * bytes, bytes);
}

__device__ inline void NormAndRopeHead(float* head, int64_t head_dim, DeviceSpan<const float> norm,
                                       float epsilon, DeviceSpan<const float> cos_sin) {
  if (norm.size > 0) Normalise(head, norm.data, epsilon, head_dim, head);
  __syncthreads();
  const int64_t half = cos_sin.size / 2;
  for (int64_t i = Thread(); i < half; i += Threads()) {
    const float first = head[i];
    const float second = head[half + i];
    head[i] = first * cos_sin[i] - second * cos_sin[half + i];
    head[half + i] = second * cos_sin[i] + first * cos_sin[half + i];
  }
}

}  // namespace ringlet::kernels::cuda
