#include "kernels/cuda/stream.h"

#include <thread>

#include "core/error.h"
#include "core/spin.h"

namespace ringlet::kernels::cuda {
namespace {

constexpr auto kNap = std::chrono::microseconds(20);
// Waits for peers and disks have shorter limits of their own. This is for a device that has hung.
constexpr auto kPatience = std::chrono::minutes(30);

OwnedEvent MakeEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return OwnedEvent(event);
}

}  // namespace

Stream::Stream(bool urgent) : followed_(MakeEvent()) {
  for (OwnedEvent& mark : marks_) mark = MakeEvent();
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? -1 : 0),
        "create a stream");
  stream_.reset(stream);
}

void Stream::Enqueued(cudaError_t status, std::string_view action) {
  Check(status, action);
  after_kernel_ = false;
  if (!capturing_ && ++enqueued_ % kCallsPerMark == 0) Mark();
}

void Stream::Launched(cudaError_t status) {
  Enqueued(status, "launch a kernel");
  after_kernel_ = true;
}

int64_t Stream::Mark() {
  RINGLET_CHECK(!capturing_);
  Await(marks_made_ + 1 - std::ssize(marks_));
  Check(cudaEventRecord(marks_[marks_made_ % marks_.size()].get(), get()), "record an event");
  return ++marks_made_;
}

bool Stream::Await(int64_t mark, FunctionRef<bool()> give_up) {
  while (marks_passed_ < mark) {
    if (!AwaitOldestMark(give_up)) return false;
  }
  return true;
}

void Stream::Follow(const Stream& other) {
  Check(cudaEventRecord(followed_.get(), other.get()), "record an event");
  Enqueued(cudaStreamWaitEvent(get(), followed_.get(), 0), "join two streams");
}

bool Stream::AwaitOldestMark(FunctionRef<bool()> give_up) {
  const TimePoint start = Clock::now();
  for (Spin spin;;) {
    const cudaError_t status = cudaEventQuery(marks_[marks_passed_ % marks_.size()].get());
    if (status != cudaErrorNotReady) {
      Check(status, "run a kernel");
      break;
    }
    if (give_up()) return false;
    const Duration stalled = Clock::now() - start;
    if (watch_) watch_(stalled);
    if (stalled > kPatience)
      throw Error("The GPU has been stuck for {} minutes. Check nvidia-smi and the kernel's log.",
                  kPatience.count());
    if (!spin.Continue()) std::this_thread::sleep_for(kNap);
  }
  ++marks_passed_;
  if (sign_) sign_();
  return true;
}

OwnedGraphExec Stream::Capture(FunctionRef<void()> enqueue) {
  Check(cudaStreamBeginCapture(Lend(), cudaStreamCaptureModeThreadLocal), "begin a graph");
  capturing_ = true;
  OwnedGraph graph;
  const auto end = [&] {
    capturing_ = false;
    cudaGraph_t captured = nullptr;
    const cudaError_t status = cudaStreamEndCapture(get(), &captured);
    graph.reset(captured);
    return status;
  };
  try {
    enqueue();
  } catch (...) {
    end();
    throw;
  }
  Check(end(), "end a graph");
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiate(&executable, graph.get(), 0), "prepare a graph");
  return OwnedGraphExec(executable);
}

}  // namespace ringlet::kernels::cuda
