#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <span>

#include "model/checkpoint/slice.h"

// How workers pass weights to each other. A request is a model::Slice as it lies in memory, and its
// answer a SliceReply with that many bytes after it.
namespace ringlet::worker {

// It asks for the checkpoint's model::Skeleton.
inline constexpr model::Slice kSkeletonRequest{.file = -1};

inline constexpr auto kSliceKeepAlivePeriod = std::chrono::seconds(5);
inline constexpr auto kSlicePatience = std::chrono::seconds(30);

struct SliceReply {
  static constexpr int64_t kMostBytes = 64 * kMiB;

  enum class Kind : int64_t {
    kContent,
    kRefusal,  // The bytes are its cause.
    kNotYet,   // The source is still downloading or hashing, and another reply follows.
  };

  Kind kind = Kind::kContent;
  int64_t bytes = 0;
  std::array<char, 64> digest{};  // The source's own, which relays pass on.
};

template <class T>
auto BytesOfFrame(T& frame) {
  if constexpr (std::is_const_v<T>) {
    return std::as_bytes(std::span(&frame, 1));
  } else {
    return std::as_writable_bytes(std::span(&frame, 1));
  }
}

}  // namespace ringlet::worker
