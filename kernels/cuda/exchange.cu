// Kernels that wait for something outside the GPU: the sums of an all-reduce, and host tasks.
#include "core/device.h"
#include "kernels/cuda/exchange.cuh"

namespace ringlet::kernels::cuda {
namespace {

// The proxy knows who is at fault, so its own deadlines must pass first. These are for when it
// hangs.
constexpr int kTimeoutsOfPatience = 8;
constexpr auto kPatienceForTasks = std::chrono::minutes(3);

// With 64 registers each, they fit on an SM beside a block of a prefill kernel.
constexpr int kSumThreads = 128;
constexpr int kMaxSumBlocks = 48;  // Each polls the flags, across the bus.

uint64_t NanosecondsOf(const Gpu& gpu, Duration patience) {
  if (gpu.has_watchdog)
    patience = std::min<Duration>(patience, kWaitUnderWatchdog + std::chrono::seconds(1));
  return std::chrono::nanoseconds(patience).count();
}

// A sum's part of the caller's values.
struct OwnPart {
  std::byte* values;
  int64_t count;
  bool keep;
};

// Each of these is 16 bytes of a slot. Slots are padded to that, and the caller's values are not.
struct Int64s {
  using Value = uint64_t;
  static constexpr int kCount = 2;
  __device__ static Value At(const uint32_t (&words)[4], int i) {
    return words[2 * i] | uint64_t{words[2 * i + 1]} << 32;
  }
  __device__ static uint32_t Word(const Value (&values)[kCount], int i) {
    return values[i / 2] >> i % 2 * 32;
  }
};
struct F32s {
  using Value = float;
  static constexpr int kCount = 4;
  __device__ static Value At(const uint32_t (&words)[4], int i) { return FromBits(words[i]); }
  __device__ static uint32_t Word(const Value (&values)[kCount], int i) {
    return std::bit_cast<uint32_t>(values[i]);
  }
};
struct Bf16s {
  using Value = float;
  static constexpr int kCount = 8;
  __device__ static Value At(const uint32_t (&words)[4], int i) {
    return i % 2 == 0 ? FirstBf16(words[i / 2]) : SecondBf16(words[i / 2]);
  }
  __device__ static uint32_t Word(const Value (&values)[kCount], int i) {
    return PackBf16(values[2 * i], values[2 * i + 1]);
  }
};

template <class Piece>
__device__ void Add(const Sum& sum, const OwnPart& part) {
  const transport::Exchange exchange = sum.Numbered();
  using Value = typename Piece::Value;
  for (int64_t piece = ThreadInGrid(); piece * Piece::kCount < part.count;
       piece += gridDim.x * Threads()) {
    Value* own = reinterpret_cast<Value*>(part.values) + piece * Piece::kCount;
    const int64_t left = part.count - piece * Piece::kCount;
    const auto in_slot = [&](int slot) {
      return reinterpret_cast<uint4*>(sum.arena + exchange.Slot(slot)) + piece;
    };
    Value totals[Piece::kCount] = {};
    for (int a = 0; a < sum.addends; ++a) {
      const bool is_own = sum.slots[a] == transport::Schedule::kOwnData;
      const uint4 arrived = is_own ? uint4{} : __ldcv(in_slot(sum.slots[a]));
      const uint32_t words[4] = {arrived.x, arrived.y, arrived.z, arrived.w};
#pragma unroll
      for (int i = 0; i < Piece::kCount; ++i) {
        const Value term = i >= left ? 0 : is_own ? own[i] : Piece::At(words, i);
        totals[i] = a == 0 ? term : totals[i] + term;
      }
    }
    if (sum.publish != transport::Schedule::kNoSlot) {
      const uint32_t words[4] = {Piece::Word(totals, 0), Piece::Word(totals, 1),
                                 Piece::Word(totals, 2), Piece::Word(totals, 3)};
      *in_slot(sum.publish) = {words[0], words[1], words[2], words[3]};
#pragma unroll
      for (int i = 0; i < Piece::kCount; ++i) totals[i] = Piece::At(words, i);
    }
#pragma unroll
    for (int i = 0; i < Piece::kCount; ++i) {
      if (part.keep && i < left) own[i] = totals[i];
    }
  }
}

__global__ void __launch_bounds__(kSumThreads, 8)
    SumKernel(const __grid_constant__ Sum sum, OwnPart part) {
  FollowPreviousKernel();
  if (sum.AwaitAddends()) {
    const transport::Wire wire = sum.exchange.wire();
    if (wire == transport::Wire::kInt64) Add<Int64s>(sum, part);
    if (wire == transport::Wire::kF32) Add<F32s>(sum, part);
    if (wire == transport::Wire::kBf16) Add<Bf16s>(sum, part);
  }
  sum.Conclude(gridDim.x);
}

__global__ void BeginSeriesKernel(Progress* progress, uint64_t sequence) {
  FollowPreviousKernel();
  if (Thread() == 0) progress->sequence = sequence;
}

__global__ void AwaitHostKernel(Progress* progress, Signals* signals, uint64_t patience) {
  FollowPreviousKernel();
  if (Thread() != 0) return;
  const uint64_t wanted = ++progress->tasks_awaited;
  if (!WaitUntil(signals, patience, [&] { return LoadAcquire(&signals->tasks_done) >= wanted; }))
    progress->broken = true;
}

__global__ void CallHostKernel(Progress* progress, Signals* signals) {
  FollowPreviousKernel();
  __threadfence_system();
  if (Thread() == 0) StoreRelease(&signals->calls_due, ++progress->calls_made);
}

}  // namespace

Exchanging CudaBackend::Enter(const transport::Exchange& exchange, transport::Movement& movement) {
  if (!std::exchange(has_exchanged_, true)) {
    RINGLET_CHECK(!stream_.capturing());
    Launch(stream(), BeginSeriesKernel, {.threads = kLanes}, progress_, exchange.sequence());
  }
  if (exchange.begins()) Post(Proxy::Carry{exchange, &movement});
  return {exchange, arena_, progress_, signals_,
          NanosecondsOf(gpu_, kTimeoutsOfPatience * movement.timeout())};
}

// A launch for each sum, since a sum may need all of the one before it and blocks cannot wait for
// each other.
void CudaBackend::EnqueueExchange(const transport::Exchange& exchange,
                                  transport::Movement& movement, void* values) {
  const Exchanging exchanging = Enter(exchange, movement);
  const int64_t value_bytes =
      exchange.wire() == transport::Wire::kInt64 ? sizeof(int64_t) : sizeof(float);
  for (const transport::Schedule::Sum& planned : exchange.sums()) {
    const OwnPart part{
        static_cast<std::byte*>(values) + exchange.PartBegin(planned.part) * value_bytes,
        exchange.PartSize(planned.part), planned.keep};
    const int64_t blocks = std::clamp<int64_t>(
        DivideUp(part.count * BytesOf(exchange.wire()), 16 * kSumThreads), 1, kMaxSumBlocks);
    Launch(stream(), SumKernel, {.x = blocks, .threads = kSumThreads}, Sum(exchanging, planned),
           part);
  }
}

void CudaBackend::EnqueueAwait(const std::function<void()>& task) {
  Post(&task);
  Launch(stream_, AwaitHostKernel, {.threads = kLanes}, progress_, signals_,
         NanosecondsOf(gpu_, kPatienceForTasks));
}

void CudaBackend::EnqueueCall(const std::function<void()>& task) {
  Post(Proxy::Call{&task});
  Launch(stream_, CallHostKernel, {.threads = kLanes}, progress_, signals_);
}

}  // namespace ringlet::kernels::cuda
