#pragma once

#include <map>
#include <string>

#include "core/units.h"
#include "model/checkpoint/safetensors.h"

// A small safetensors file as values that a test can change.
namespace ringlet::model {

struct Tensor {
  StoredTensor stored;
  std::string data;
};
using Tensors = std::map<std::string, Tensor>;

inline Tensors Load(const std::filesystem::path& path) {
  const std::string bytes = ReadFile(path, 64 * kMiB);
  Tensors tensors;
  for (const auto& [name, stored] : ReadSafetensorsHeader(InputFile(path))) {
    tensors[name] = {stored, bytes.substr(stored.offset, stored.bytes)};
  }
  return tensors;
}

inline void Save(const std::filesystem::path& path, const Tensors& tensors) {
  std::map<std::string, StoredTensor> header;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    (header[name] = tensor.stored).bytes = std::ssize(tensor.data);
    data += tensor.data;
  }
  WriteFile(path, FormatSafetensorsHeader(header) + data);
}

}  // namespace ringlet::model
