#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/ops/memory_layout.h"
#include "model/engine_config.h"
#include "model/shard.h"

namespace ringlet::model {

// Memory that a part of the engine needs besides its weights. This is the only place where its size
// is stated: the planner adds up these records, and the worker allocates from them.
struct Buffer {
  // What it has `bytes` for each of.
  enum class Scope {
    kFixed,
    kToken,  // A row of the largest step.
    kPage,   // A page of the KV cache.
    kSlot,   // A running sequence. A snapshot copies all such buffers.
  };
  enum class Memory {
    kDevice,
    kScratch,  // The device's, while the part runs. Other parts then use the same memory.
    kShared,   // The device's, and one for all the parts that declare this name.
    kPinned,   // The host's, which kernels reach too.
    kHost,     // Only of Scope::kFixed.
  };

  template <class T>
  static constexpr Buffer Of(std::string_view name, Scope scope, int64_t count,
                             Memory memory = Memory::kDevice) {
    return {name, scope, count * int64_t{sizeof(T)}, memory};
  }
  template <class T = float>
  static constexpr Buffer Scratch(std::string_view name, int64_t count_per_token) {
    return Of<T>(name, Scope::kToken, count_per_token, Memory::kScratch);
  }

  // For what a sublayer makes of a rank's own rows. Another half of the step may be using the
  // scratch memory then.
  template <class T = float>
  static constexpr Buffer Shared(std::string_view name, int64_t count_per_token) {
    return Of<T>(name, Scope::kToken, count_per_token, Memory::kShared);
  }

  // For a kernels::TypedMatrix.
  static constexpr Buffer Typed(std::string_view name, const EngineConfig& engine,
                                int64_t count_per_token, Memory memory = Memory::kScratch) {
    return {name, Scope::kToken, count_per_token * BytesOf(engine.activation_dtype), memory};
  }

  std::string_view name;
  Scope scope = Scope::kFixed;
  int64_t bytes = 0;
  Memory memory = Memory::kDevice;
};

using Buffers = std::vector<Buffer>;

struct ModelDescription;

// All that the sizes of one rank's buffers depend on.
struct RankSetup {
  const ModelDescription& model;
  const Shard& shard;
  const EngineConfig& engine;
  const kernels::MemoryLayout& layout;
};

// The narrowest that loses nothing which the model's GEMMs would keep.
DType ActivationDType(const ModelDescription& model, const EngineConfig& engine,
                      const kernels::MemoryLayout& layout);

}  // namespace ringlet::model
