// The gated delta rule. A tile of a state stays in registers through all of a step's tokens, so a
// step reads it once and writes it once, with or without drafts.
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/ops/rules/delta_rule.h"

namespace ringlet::kernels::cuda {
namespace {

constexpr int kDeltaKeys = DeltaShape::kMostKeyDim;
constexpr int kDeltaValues = DeltaShape::kTileValues;
constexpr int kLanesOfValue = 4;  // That share a value channel's column of the state.
constexpr int kDeltaThreads = kLanesOfValue * kDeltaValues;
constexpr int kFoursOfLane = kDeltaKeys / kLanesOfValue / 4;
constexpr int kStagedTokens = 16;
static_assert(kDeltaThreads == kDeltaKeys, "a thread makes, and stages, one key channel");

// Block (x, y) is a row and a value head.
__global__ void __launch_bounds__(kDeltaThreads)
    PrepareDeltaKernel(const __grid_constant__ DeltaInputs inputs, DeviceSpan<const TokenRow> rows,
                       Matrix<float> y) {
  FollowPreviousKernel();
  const DeltaShape& shape = inputs.shape;
  const int64_t r = blockIdx.x;
  const int64_t head = blockIdx.y;
  float* token = y.Row(r) + head * shape.floats();
  const bool has_channel = Thread() < shape.key_dim;
  const int64_t channel = KeyHeadOf(inputs.heads, head) * shape.key_dim + Thread();
  const float query = has_channel ? Silu(ConvTaps(inputs.queries, rows, r)(channel)) : 0;
  const float key = has_channel ? Silu(ConvTaps(inputs.keys, rows, r)(channel)) : 0;
  const float query_factor = InverseLength(BlockReduce(query * query, Plus()));
  const float key_factor = InverseLength(BlockReduce(key * key, Plus()));
  if (has_channel) {
    token[Thread()] = query * query_factor / std::sqrt(static_cast<float>(shape.key_dim));
    token[shape.key_at() + Thread()] = key * key_factor;
    token[shape.decay_at() + Thread()] = DecayOf(inputs, r, head, Thread());
  }
  const ConvTaps values(inputs.values, rows, r);
  for (int64_t i = Thread(); i < shape.value_dim; i += Threads())
    token[shape.value_at() + i] = Silu(values(head * shape.value_dim + i));
  if (shape.beta_at() + Thread() < shape.floats())
    token[shape.beta_at() + Thread()] = Thread() == 0 ? Sigmoid(inputs.beta.Row(r)[head]) : 0;
}

struct alignas(16) Four {
  float at[4];
};

// Zeros pad its channels.
struct StagedToken {
  Four query[kDeltaKeys / 4];
  Four key[kDeltaKeys / 4];
  Four decay[kDeltaKeys / 4];
  float value[kDeltaValues];
  float beta;
};

// A lane's part of one column of the state. The lanes take the key channels four at a time in
// turn, so that their reads of a staged token fall on different banks.
class StateColumn {
 public:
  __device__ static int value() { return Thread() / kLanesOfValue; }

  // Calls visit(its own value, the tile's) for each key channel.
  template <class Visit>
  __device__ void With(float* tile, int key_dim, const Visit& visit) {
#pragma unroll
    for (int i = 0; i < 4 * kFoursOfLane; ++i) {
      const int channel = 4 * FourOf(i / 4) + i % 4;
      if (channel < key_dim) visit(state_[i / 4][i % 4], tile[channel * kDeltaValues + value()]);
    }
  }

  // Returns the column's output.
  __device__ float TakeIn(const StagedToken& token) {
    Four keys[kFoursOfLane];
    float sums[4] = {};
#pragma unroll
    for (int j = 0; j < kFoursOfLane; ++j) {
      const Four decay = token.decay[FourOf(j)];
      keys[j] = token.key[FourOf(j)];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        state_[j][i] *= decay.at[i];
        sums[i] = std::fma(state_[j][i], keys[j].at[i], sums[i]);
      }
    }
    const float delta = token.beta * (token.value[value()] - Total(sums));
    float outputs[4] = {};
#pragma unroll
    for (int j = 0; j < kFoursOfLane; ++j) {
      const Four query = token.query[FourOf(j)];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        state_[j][i] = std::fma(keys[j].at[i], delta, state_[j][i]);
        outputs[i] = std::fma(state_[j][i], query.at[i], outputs[i]);
      }
    }
    return Total(outputs);
  }

 private:
  __device__ static int FourOf(int j) { return j * kLanesOfValue + Thread() % kLanesOfValue; }
  __device__ static float Total(const float (&sums)[4]) {
    return WarpReduce<kLanesOfValue>((sums[0] + sums[1]) + (sums[2] + sums[3]), Plus());
  }

  float state_[kFoursOfLane][4] = {};
};

__device__ void StageToken(const float* token, const DeltaShape& shape, const DeltaPass& pass,
                           StagedToken& staged) {
  const auto channel = [&](int64_t at) {
    return Thread() < shape.key_dim ? token[at + Thread()] : 0;
  };
  staged.query[Thread() / 4].at[Thread() % 4] = channel(0);
  staged.key[Thread() / 4].at[Thread() % 4] = channel(shape.key_at());
  staged.decay[Thread() / 4].at[Thread() % 4] = channel(shape.decay_at());
  if (Thread() < kDeltaValues) {
    staged.value[Thread()] =
        Thread() < pass.values ? token[shape.value_at() + pass.first_value + Thread()] : 0;
  }
  if (Thread() == 0) staged.beta = token[shape.beta_at()];
}

// Block (x, y) is a tile and a sequence.
__global__ void __launch_bounds__(kDeltaThreads, 3)
    DeltaRuleKernel(const __grid_constant__ DeltaState state,
                    const __grid_constant__ SequenceRows sequences, Matrix<float> y) {
  FollowPreviousKernel();
  const DeltaPass pass(state, sequences, blockIdx.y, static_cast<int>(blockIdx.x));
  if (pass.empty()) return;
  const auto key_dim = static_cast<int>(state.shape.key_dim);
  StateColumn column;
  if (pass.from > 0) column.With(pass.kept, key_dim, [](float& own, float kept) { own = kept; });

  const bool writes = Thread() % kLanesOfValue == 0 && StateColumn::value() < pass.values;
  StagedToken* staged = Shared<StagedToken>();
  for (int first = pass.from, count = 0; first < pass.end; first += count) {
    count = Min((first < pass.saved ? pass.saved : pass.end) - first, kStagedTokens);
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < count; ++i)
      StageToken(pass.TokenAt(state, sequences, first + i), state.shape, pass, staged[i]);
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const float output = column.TakeIn(staged[i]);
      if (writes && first + i >= pass.first)
        pass.OutputAt(y, state.shape, first + i)[StateColumn::value()] = output;
    }
    if (first + count == pass.saved)
      column.With(pass.kept, key_dim, [](float own, float& kept) { kept = own; });
  }
  if (Thread() == 0) *pass.length = pass.saved;  // All have read it, before the barriers.
}

void PrepareDelta(CudaBackend& gpu, const DeltaInputs& inputs, DeviceSpan<const TokenRow> rows,
                  Matrix<float> y) {
  Launch(gpu.stream(), PrepareDeltaKernel,
         {.x = y.rows, .y = inputs.heads.queries.size(), .threads = kDeltaThreads}, inputs, rows,
         y);
}

void DeltaRule(CudaBackend& gpu, const DeltaState& state, const SequenceRows& sequences,
               Matrix<float> y) {
  Launch(gpu.stream(), DeltaRuleKernel,
         {state.lengths.cols, sequences.offsets.size - 1, 1, kDeltaThreads,
          kStagedTokens * sizeof(StagedToken)},
         state, sequences, y);
}

}  // namespace

void BindDeltaRule(CudaBackend& gpu) {
  gpu.PrepareDelta.Bind(PrepareDelta, gpu);
  gpu.DeltaRule.Bind(DeltaRule, gpu);
}

}  // namespace ringlet::kernels::cuda
