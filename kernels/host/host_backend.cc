#include "kernels/host/host_backend.h"

#include <cmath>
#include <cstring>

#include "core/hash.h"

namespace ringlet::kernels {

HostBackend::HostBackend() {
  const auto copy = [](void* to, const void* from, int64_t bytes) {
    if (bytes > 0) std::memcpy(to, from, bytes);
  };
  UploadBytes.Bind(copy);
  DownloadBytes.Bind(copy);
  CopyBytes.Bind(copy);
  ZeroBytes.Bind([](void* device, int64_t bytes) {
    if (bytes > 0) std::memset(device, 0, bytes);
  });
  const auto call = [](const std::function<void()>& task) { task(); };
  AwaitHost.Bind(call);
  CallHost.Bind(call);
  RunExchange.Bind([this](auto& exchange, transport::Arena arena, auto& movement, void* values) {
    if (!forking()) return RunSums(*this, exchange, arena, movement, values);
    second_queue_.value().Post({exchange, arena, &movement, values});
  });
  BeginSecondQueue.Bind([] {});
  AwaitSecondQueue.Bind([this] {
    if (second_queue_) second_queue_->Wait();
  });
  BindKvCache(*this);
  BindDrafts(*this);
  BindEngram(*this);
  BindHyperConnections(*this);
  BindRouting(*this);
  BindRows(*this);
  BindSampling(*this);
  BindStreams(*this);
}

void HostBackend::AttachArena(std::shared_ptr<const Mapping> arena) {
  arena_bytes_ += arena->size();
  second_queue_.emplace([this](const SecondQueue::Task& task) {
    RunSums(*this, task.exchange, task.arena, *task.movement, task.values);
  });
}

std::string HostBackend::MathLibraryMark() {
  uint64_t mark = 0;
  for (int i = 1; i <= 4096; ++i) {
    const float x = static_cast<float>(i) / 307;
    for (const float y :
         {std::exp(-x), std::log1p(std::exp(-x)), std::sin(x * x * x), std::cos(x * x * x)}) {
      mark = Mix(mark, std::bit_cast<uint32_t>(y));
    }
  }
  return fmt::format("libm-{:08x}", mark >> 32);
}

int64_t HostBackend::allocated_bytes() const { return memory_.allocated_bytes() + arena_bytes_; }

}  // namespace ringlet::kernels
