#include "tests/simt/fibers.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <stdexcept>
#include <vector>

#include <boost/context/detail/fcontext.hpp>

#include "core/error.h"
#include "core/hash.h"

namespace ringlet::simt {

constinit thread_local Place place{};

namespace {

namespace context = boost::context::detail;

constexpr size_t kStackBytes = size_t{256} << 10;

struct Barrier {
  int arrived = 0;
  int generation = 0;
};

struct Warp {
  Barrier barrier;
  Combine combine = nullptr;
  std::array<void*, kLanes> operands{};
};

struct Copy {
  void* target;
  const void* source;
  size_t bytes;
  size_t batch;
};

struct Stack {
  const void* bottom = nullptr;
  size_t bytes = 0;
};

// ASan must be told when the stack changes.
context::fcontext_t Jump(context::fcontext_t to, [[maybe_unused]] const Stack& stack) {
#ifdef __SANITIZE_ADDRESS__
  void* fake = nullptr;
  __sanitizer_start_switch_fiber(&fake, stack.bottom, stack.bytes);
  to = context::jump_fcontext(to, nullptr).fctx;
  __sanitizer_finish_switch_fiber(fake, nullptr, nullptr);
  return to;
#else
  return context::jump_fcontext(to, nullptr).fctx;
#endif
}

void Enter(context::transfer_t from);

// It runs one thread after another, and is never unwound.
struct Fiber {
  std::unique_ptr<std::byte[]> stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
  context::fcontext_t context =
      context::make_fcontext(stack.get() + kStackBytes, kStackBytes, Enter);
  bool done = true;
  const Barrier* waits_on = nullptr;
  int generation = 0;
  std::vector<Copy> copies;
  size_t batches = 0;
};

struct Block {
  const std::function<void()>* kernel = nullptr;
  std::deque<Fiber> fibers;
  std::vector<Warp> warps;
  std::vector<std::byte> shared;
  Barrier barrier;
  std::array<bool, 2> votes{};  // Of this barrier and the last, in turn.
  bool diverged = false;
  uint64_t launches = 0;
  int followers = 0;

  Fiber* running = nullptr;
  context::fcontext_t scheduler = nullptr;
  Stack scheduler_stack;
};

// A plain pointer, since an object would be checked for construction at each use.
constinit thread_local Block* block = nullptr;

void Yield() { block->scheduler = Jump(block->scheduler, block->scheduler_stack); }

void Enter(context::transfer_t from) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(nullptr, &block->scheduler_stack.bottom,
                                  &block->scheduler_stack.bytes);
#endif
  for (block->scheduler = from.fctx;; Yield()) {
    (*block->kernel)();
    block->running->done = true;
  }
}

// True for the last of `expected` to come, which must then call Yield like the others.
bool Arrive(Barrier& barrier, int expected) {
  block->running->waits_on = &barrier;
  block->running->generation = barrier.generation;
  if (++barrier.arrived < expected) return false;
  barrier = {0, barrier.generation + 1};
  return true;
}

bool RunWarp(int warp, bool backward) {
  bool ran = false;
  for (bool moved = true; std::exchange(moved, false);) {
    for (int i = 0; i < kLanes; ++i) {
      const int thread = warp * kLanes + (backward ? kLanes - 1 - i : i);
      Fiber& fiber = block->fibers[thread];
      if (fiber.done ||
          (fiber.waits_on != nullptr && fiber.waits_on->generation == fiber.generation))
        continue;
      place.thread.x = thread;
      block->running = &fiber;
      fiber.context = Jump(fiber.context, {fiber.stack.get(), kStackBytes});
      moved = ran = true;
    }
  }
  return ran;
}

void RunBlock(int threads, bool backward) {
  const int warps = threads / kLanes;
  block->warps.assign(warps, {});
  block->barrier = {};
  block->diverged = false;
  std::memset(block->shared.data(), 0xFF, block->shared.size());
  for (int thread = 0; thread < threads; ++thread) {
    Fiber& fiber = block->fibers[thread];
    fiber.done = false;
    fiber.waits_on = nullptr;
    fiber.copies.clear();
  }
  for (bool moved = true; std::exchange(moved, false);) {
    for (int i = 0; i < warps; ++i) moved |= RunWarp(backward ? warps - 1 - i : i, backward);
  }
  for (int thread = 0; thread < threads; ++thread) {
    if (block->fibers[thread].done) continue;
    block->fibers.clear();
    throw std::logic_error(
        fmt::format("thread {} waits at a barrier that others never reach", thread));
  }
  if (block->diverged) throw std::logic_error("a warp's lanes met in different instructions");
}

}  // namespace

void RunGrid(const std::function<void()>& kernel, dim3 blocks, int threads, int shared_bytes,
             bool early) {
  static thread_local Block of_thread;
  block = &of_thread;
  block->kernel = &kernel;
  block->fibers.resize(std::max<size_t>(block->fibers.size(), threads));
  block->shared = std::vector<std::byte>(shared_bytes);  // Of the exact size, for ASan.
  place = {.threads = {static_cast<unsigned>(threads), 1, 1},
           .blocks = {blocks.x, blocks.y, blocks.z},
           .shared = block->shared.data()};
  const bool backward = Mix(0, block->launches++) % 2 == 1;
  const unsigned count = blocks.x * blocks.y * blocks.z;
  for (unsigned i = 0; i < count; ++i) {
    const unsigned index = backward ? count - 1 - i : i;
    place.block = {index % blocks.x, index / blocks.x % blocks.y, index / blocks.x / blocks.y};
    block->followers = 0;
    RunBlock(threads, backward);
    if (early && block->followers != threads)
      throw std::logic_error("a thread did not wait for the kernel before");
  }
}

void FollowPreviousKernel() { ++block->followers; }

bool BlockBarrier(bool vote) {
  bool& any = block->votes[block->barrier.generation % 2];
  any = vote || (any && block->barrier.arrived > 0);
  Arrive(block->barrier, static_cast<int>(place.threads.x));
  Yield();
  return any;
}

void WarpBarrier(Combine combine, void* operands) {
  Warp& warp = block->warps[place.thread.x / kLanes];
  if (warp.barrier.arrived == 0) warp.combine = combine;
  block->diverged |= warp.combine != combine;
  warp.operands[place.thread.x % kLanes] = operands;
  if (Arrive(warp.barrier, kLanes) && combine != nullptr && !block->diverged)
    combine(warp.operands);
  Yield();
}

void CopyLater(void* target, const void* source, size_t bytes) {
  RequireShared(target, bytes);
  RINGLET_CHECK(reinterpret_cast<uintptr_t>(source) % bytes == 0);
  std::memset(target, 0xFF, bytes);
  block->running->copies.push_back({target, source, bytes, block->running->batches});
}

void CommitCopies() { ++block->running->batches; }

void AwaitCopies(size_t pending) {
  Fiber& fiber = *block->running;
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && copy->batch + pending < fiber.batches; ++copy)
    std::memcpy(copy->target, copy->source, copy->bytes);
  fiber.copies.erase(fiber.copies.begin(), copy);
}

void RequireShared(const void* start, size_t bytes) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(place.shared);
  RINGLET_CHECK(offset % bytes == 0 && offset < block->shared.size() &&
                offset + bytes <= block->shared.size());
}

}  // namespace ringlet::simt
