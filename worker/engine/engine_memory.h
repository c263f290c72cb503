#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/ops/device.h"
#include "kernels/ops/typed_matrix.h"
#include "model/memory_plan.h"
#include "worker/engine/page_memory.h"

namespace ringlet::worker {

// One part's buffers, by the names that it declared. Any other name is a bug. All start as zeros.
class PartBuffers {
 public:
  explicit PartBuffers(kernels::Device& device) : device_(device) {}

  std::byte* Bytes(std::string_view name) const { return Find(name).data; }

  // A row for each of what its scope names.
  template <class T = float>
  Matrix<T> Rows(std::string_view name) const {
    const Matrix<std::byte>& bytes = Find(name);
    return {reinterpret_cast<T*>(bytes.data), bytes.rows, bytes.cols / int64_t{sizeof(T)}};
  }
  template <class T = float>
  DeviceSpan<T> Span(std::string_view name) const {
    return Rows<T>(name).Flat();
  }
  kernels::TypedOutput Typed(std::string_view name, const model::EngineConfig& engine) const {
    const Matrix<std::byte>& bytes = Find(name);
    return {engine.activation_dtype, bytes.data, bytes.rows,
            bytes.cols / BytesOf(engine.activation_dtype)};
  }
  // Of one that is in the host's memory.
  template <class T>
  std::span<T> HostSpan(std::string_view name) const {
    const DeviceSpan<T> span = Span<T>(name);
    return {span.data, static_cast<size_t>(span.size)};
  }

  // For set-up: it waits for the device.
  template <class T>
  DeviceSpan<const T> Fill(std::string_view name, const std::vector<T>& values) const {
    const DeviceSpan<T> filled = device_.Upload(Span<T>(name), values);
    device_.Synchronize();
    return filled;
  }

 private:
  friend class EngineMemory;

  const Matrix<std::byte>& Find(std::string_view name) const;

  kernels::Device& device_;
  std::map<std::string_view, Matrix<std::byte>> buffers_;
};

// Allocates the declared buffers. The engine has no other memory but its weights.
class EngineMemory {
 public:
  // With no `pages`, it allocates those too.
  EngineMemory(kernels::Device& device, std::span<const model::EnginePart> parts,
               const model::EngineConfig& engine, const PageMemory* pages = nullptr);

  const PartBuffers& Of(model::PartKind kind, int64_t index = 0) const {
    return parts_.at({kind, index});
  }

  // The buffers that hold anything, with a row for each of what the scope names.
  std::vector<Matrix<std::byte>> All(model::Buffer::Scope scope) const;

 private:
  std::byte* Allocate(const model::MemoryPlan::Allocation& allocation);

  kernels::Device& device_;
  std::optional<PageMemory> own_pages_;
  std::vector<std::vector<std::byte>> on_host_;
  std::map<std::pair<model::PartKind, int64_t>, PartBuffers> parts_;
  std::vector<std::pair<model::Buffer, Matrix<std::byte>>> all_;
};

}  // namespace ringlet::worker
