#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <vector>

#include "core/error.h"
#include "core/hash.h"

namespace ringlet::model {

// Bytes that depend only on their place in a file.
inline std::vector<std::byte> Noise(int64_t offset, int64_t size) {
  std::vector<std::byte> bytes(size);
  for (int64_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(Mix(1, offset + i));
  return bytes;
}

// What comes before `offset` is a hole, which takes no space.
inline std::filesystem::path WriteNoise(std::filesystem::path path, int64_t offset, int64_t size) {
  std::ofstream file(path, std::ios::binary);
  file.seekp(offset).write(reinterpret_cast<const char*>(Noise(offset, size).data()), size).flush();
  RINGLET_CHECK(file.good());
  return path;
}

}  // namespace ringlet::model
