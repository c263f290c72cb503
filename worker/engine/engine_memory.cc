#include "worker/engine/engine_memory.h"

#include <algorithm>

#include "core/error.h"

namespace ringlet::worker {

const Matrix<std::byte>& PartBuffers::Find(std::string_view name) const {
  const auto found = buffers_.find(name);
  if (found == buffers_.end())
    throw Error("No buffer '{}' was declared. Please report this.", name);
  return found->second;
}

EngineMemory::EngineMemory(kernels::Device& device, std::span<const model::EnginePart> parts,
                           const model::EngineConfig& engine)
    : device_(device) {
  const model::MemoryPlan plan = model::PlanMemory(parts, engine, device.layout());
  std::vector<std::byte*> starts;
  starts.reserve(plan.allocations.size());
  for (const model::MemoryPlan::Allocation& allocation : plan.allocations)
    starts.push_back(Allocate(allocation));

  for (const auto& [kind, index, buffer, count, allocation, offset] : plan.buffers) {
    const Matrix<std::byte> bytes{starts[allocation] + offset, count, buffer.bytes};
    PartBuffers& part = parts_.try_emplace({kind, index}, device).first->second;
    RINGLET_CHECK(!part.buffers_.contains(buffer.name));
    part.buffers_[buffer.name] = bytes;
    if (buffer.scope != model::Buffer::Scope::kSlot || buffer.bytes == 0) continue;
    (buffer.memory == model::Buffer::Memory::kHost ? host_slots_ : device_slots_).push_back(bytes);
  }
}

std::byte* EngineMemory::Allocate(const model::MemoryPlan::Allocation& allocation) {
  switch (allocation.memory) {
    case model::Buffer::Memory::kHost:
      return on_host_.emplace_back(allocation.bytes).data();
    case model::Buffer::Memory::kPinned:
      return device_.AllocatePinned(allocation.bytes).data();
    case model::Buffer::Memory::kDevice:
    case model::Buffer::Memory::kScratch:
    case model::Buffer::Memory::kShared:
      break;
  }
  return device_.AllocateBytes(allocation.bytes);
}

void EngineMemory::Copy(int64_t from, int64_t to) {
  for (const Matrix<std::byte>& slots : device_slots_)
    device_.CopyBytes(slots.Row(to), slots.Row(from), slots.cols);
  for (const Matrix<std::byte>& slots : host_slots_)
    std::copy_n(slots.Row(from), slots.cols, slots.Row(to));
}

}  // namespace ringlet::worker
