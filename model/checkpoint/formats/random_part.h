#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/hash.h"
#include "model/checkpoint/formats/format.h"

// What the formats' writers have in common.
namespace ringlet::model {

// In [-1, 1).
inline float Uniform(uint64_t stream, int64_t index) {
  return 0x1p-31F * static_cast<float>(static_cast<int32_t>(Mix(stream, index)));
}

// A tensor whose bytes, seen as an array of T, have element(i) at i.
template <class T, class Element>
RandomPart PartOf(std::string name, std::string dtype, Shape shape, int64_t element_bytes,
                  const Element& element) {
  const int64_t bytes =
      std::accumulate(shape.begin(), shape.end(), element_bytes, std::multiplies());
  return {std::move(name), std::move(dtype), std::move(shape), bytes,
          [element](int64_t offset, std::span<std::byte> into) {
            for (size_t i = 0; i < into.size(); i += sizeof(T)) {
              const T value = element(static_cast<int64_t>((offset + i) / sizeof(T)));
              std::memcpy(&into[i], &value, std::min(sizeof(T), into.size() - i));
            }
          }};
}

// Random bits, of which each byte keeps those in `mask`.
inline RandomPart RandomBits(std::string name, std::string dtype, Shape shape,
                             int64_t element_bytes, uint64_t stream, uint8_t mask = 0xFF) {
  return PartOf<uint64_t>(std::move(name), std::move(dtype), std::move(shape), element_bytes,
                          [=](int64_t i) { return Mix(stream, i) & (0x0101010101010101U * mask); });
}

}  // namespace ringlet::model
