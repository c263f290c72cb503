// Kernels that wait for something outside the GPU: the sums of an all-reduce, and host tasks.
#include "core/device.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/numbers.cuh"

namespace ringlet::kernels::cuda {
namespace {

// The proxy knows who is at fault, so its own deadlines must pass first. These are for when it
// hangs.
constexpr int kTimeoutsOfPatience = 8;
constexpr auto kPatienceForTasks = std::chrono::minutes(3);

constexpr int kSumThreads = 256;
constexpr int kMaxSumBlocks = 32;  // Each polls the flags, across the bus.

struct Waiter {
  // False if the wait was aborted, or ran out.
  template <class Done>
  __device__ bool Until(const Done& done) const {
    const uint64_t start = Nanoseconds();
    while (!done()) {
      if (LoadAcquire(&signals->aborted) != 0 || LoadAcquire(&signals->gave_up) != 0) return false;
      if (Nanoseconds() > start + patience) StoreRelease(&signals->gave_up, 1);
      Pause();
    }
    return true;
  }

  Signals* signals;
  uint64_t patience;  // Nanoseconds.
};

Waiter WaiterFor(const Gpu& gpu, Signals* signals, Duration patience) {
  if (gpu.has_watchdog)
    patience = std::min<Duration>(patience, kWaitUnderWatchdog + std::chrono::seconds(1));
  return {signals, static_cast<uint64_t>(std::chrono::nanoseconds(patience).count())};
}

// A Schedule::Sum, for one exchange.
struct Sum {
  transport::Exchange exchange;  // With any number: the device has the true one.
  std::byte* own;
  int64_t count;
  int addends;
  int16_t slots[kMaxRanks];
  int publish;
  bool keep;
  bool ends_exchange;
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
__device__ void Add(const Sum& sum, const transport::Exchange& exchange, std::byte* arena) {
  using Value = typename Piece::Value;
  for (int64_t piece = ThreadInGrid(); piece * Piece::kCount < sum.count;
       piece += gridDim.x * Threads()) {
    Value* own = reinterpret_cast<Value*>(sum.own) + piece * Piece::kCount;
    const int64_t left = sum.count - piece * Piece::kCount;
    const auto in_slot = [&](int slot) {
      return reinterpret_cast<uint4*>(arena + exchange.Slot(slot)) + piece;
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
      if (sum.keep && i < left) own[i] = totals[i];
    }
  }
}

// Each block waits for every word of the addends' flags, and the last to finish raises the sum's.
// After a failed wait nothing is added and no flag is raised, so peers never take in a wrong sum.
__global__ void SumKernel(const __grid_constant__ Sum sum, std::byte* arena, Progress* progress,
                          Waiter waiter, unsigned* counter) {
  static_assert(kMaxRanks * transport::Arena::kFlagWords <= kSumThreads);
  const transport::Exchange exchange = sum.exchange.Numbered(progress->sequence);
  const auto flag_word = [&](int slot) {
    return reinterpret_cast<uint64_t*>(arena + exchange.Flag(slot)) +
           Thread() % transport::Arena::kFlagWords;
  };
  const int addend = Thread() / static_cast<int>(transport::Arena::kFlagWords);
  bool failed = false;
  if (addend < sum.addends && sum.slots[addend] != transport::Schedule::kOwnData) {
    failed = !waiter.Until(
        [&] { return LoadAcquire(flag_word(sum.slots[addend])) == exchange.sequence(); });
  }
  if (__syncthreads_or(failed) != 0) {
    progress->broken = true;
  } else if (exchange.wire() == transport::Wire::kInt64) {
    Add<Int64s>(sum, exchange, arena);
  } else if (exchange.wire() == transport::Wire::kF32) {
    Add<F32s>(sum, exchange, arena);
  } else {
    Add<Bf16s>(sum, exchange, arena);
  }
  __threadfence_system();
  if (!LastToArrive(counter, gridDim.x) || Thread() >= transport::Arena::kFlagWords) return;
  if (sum.publish != transport::Schedule::kNoSlot && !progress->broken)
    StoreRelease(flag_word(sum.publish), exchange.sequence());
  if (sum.ends_exchange && Thread() == 0) progress->sequence = exchange.sequence() + 1;
}

__global__ void BeginSeriesKernel(Progress* progress, uint64_t sequence) {
  if (Thread() == 0) progress->sequence = sequence;
}

__global__ void AwaitHostKernel(Progress* progress, Waiter waiter) {
  if (Thread() != 0) return;
  const uint64_t wanted = ++progress->tasks_awaited;
  if (!waiter.Until([&] { return LoadAcquire(&waiter.signals->tasks_done) >= wanted; }))
    progress->broken = true;
}

}  // namespace

// A launch for each sum, since a sum may need all of the one before it and blocks cannot wait for
// each other.
void CudaBackend::EnqueueExchange(const transport::Exchange& exchange,
                                  transport::Movement& movement, void* values) {
  if (!std::exchange(has_exchanged_, true)) {
    RINGLET_CHECK(!stream_.capturing());
    Launch(stream_, BeginSeriesKernel, {.threads = kLanes}, progress_, exchange.sequence());
  }
  Post(Proxy::Carry{exchange, &movement});
  const int64_t value_bytes =
      exchange.wire() == transport::Wire::kInt64 ? sizeof(int64_t) : sizeof(float);
  const std::vector<transport::Schedule::Sum>& sums = exchange.schedule().sums;
  for (const transport::Schedule::Sum& planned : sums) {
    Sum sum{.exchange = exchange,
            .own = static_cast<std::byte*>(values) + exchange.PartBegin(planned.part) * value_bytes,
            .count = exchange.PartSize(planned.part),
            .addends = static_cast<int>(planned.addends.size()),
            .publish = planned.publish,
            .keep = planned.keep,
            .ends_exchange = &planned == &sums.back()};
    std::copy(planned.addends.begin(), planned.addends.end(), sum.slots);
    const int64_t blocks = std::clamp<int64_t>(
        DivideUp(sum.count * BytesOf(exchange.wire()), 16 * kSumThreads), 1, kMaxSumBlocks);
    Launch(stream_, SumKernel, {.x = blocks, .threads = kSumThreads}, sum, arena_, progress_,
           WaiterFor(gpu_, signals_, kTimeoutsOfPatience * movement.timeout()), scratch_.counters);
  }
}

void CudaBackend::EnqueueAwait(const std::function<void()>& task) {
  Post(&task);
  Launch(stream_, AwaitHostKernel, {.threads = kLanes}, progress_,
         WaiterFor(gpu_, signals_, kPatienceForTasks));
}

}  // namespace ringlet::kernels::cuda
