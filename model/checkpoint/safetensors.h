#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/os/file.h"

namespace ringlet::model {

inline constexpr int64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
inline constexpr size_t kMaxHeaderTensors = 1'000'000;
inline constexpr size_t kMaxTensorNameBytes = 1024;
inline constexpr size_t kMaxShapeRank = 8;
inline constexpr uint64_t kHeaderNumberLimit = uint64_t{1} << 56;  // Of dimensions and offsets.

// Enough of a file's start to hold its header's length, or to show what else the file is.
inline constexpr int64_t kHeaderProbeBytes = 64;

struct StoredTensor {
  std::string dtype;  // As the header spells it.
  std::vector<int64_t> shape;
  int64_t offset = 0;  // From the start of the file.
  int64_t bytes = 0;
};

struct FileHeader {
  std::string origin;  // What messages call the file.
  std::map<std::string, StoredTensor> tensors;
};

// The three functions below throw InputError that says whether the file is truncated, a Git LFS
// pointer, malformed or over a limit.

// Where the header ends. `start` has the file's first kHeaderProbeBytes, or all if it has fewer.
int64_t SafetensorsHeaderEnd(std::string_view start, int64_t file_size, const std::string& origin);

// Checks a header against its file's size. `start` has the file's bytes up to that end at least.
FileHeader ParseSafetensorsHeader(std::string_view start, int64_t file_size, std::string origin);

// Reads and checks a file's header, and no weights.
std::map<std::string, StoredTensor> ReadSafetensorsHeader(const InputFile& file);

// The start of a file whose data is these tensors, in the map's order. Offsets are ignored.
std::string FormatSafetensorsHeader(const std::map<std::string, StoredTensor>& tensors);

}  // namespace ringlet::model
