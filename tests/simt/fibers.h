#pragma once

#include <vector_types.h>

#include <cstddef>
#include <functional>
#include <span>

// Runs a CUDA kernel on the calling thread: one block at a time, with a fiber for each of its
// threads.
//
// Each warp runs as far as it can before the next starts, and launches differ in whether blocks,
// warps and lanes go forward or backward. So a missing barrier changes the result. Shared memory
// starts as NaN.
namespace ringlet::simt {

inline constexpr int kLanes = 32;

struct Place {
  uint3 thread;
  uint3 block;
  uint3 threads;
  uint3 blocks;
  std::byte* shared;
};
// Of the fiber that is running.
extern constinit thread_local Place place;

// Throws std::logic_error if threads are left waiting for each other, or if the kernel starts
// `early` and one of them does not call FollowPreviousKernel.
void RunGrid(const std::function<void()>& kernel, dim3 blocks, int threads, int shared_bytes,
             bool early = false);
void FollowPreviousKernel();

// Returns whether any thread gave true.
bool BlockBarrier(bool vote);

// Waits for the whole warp, and has `combine` called once with every lane's operands.
using Combine = void (*)(std::span<void* const, kLanes> operands);
void WarpBarrier(Combine combine, void* operands);

// As cp.async at its worst: the target is spoilt at once, and the bytes come only when they are
// awaited.
void CopyLater(void* target, const void* source, size_t bytes);
void CommitCopies();
void AwaitCopies(size_t pending);

// Aborts unless the bytes are aligned to their size, and in the block's shared memory.
void RequireShared(const void* start, size_t bytes);

}  // namespace ringlet::simt
