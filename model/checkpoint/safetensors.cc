#include "model/checkpoint/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "core/units.h"
#include "model/checkpoint/safetensors_entries.h"

namespace ringlet::model {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kLengthBytes = sizeof(uint64_t);

[[noreturn]] void FailTruncated(const std::string& origin, int64_t size, int64_t needed) {
  throw InputError("{} is truncated: it has {} bytes and needs at least {}. Download it again.",
                   origin, size, needed);
}

std::string ReadStart(const InputFile& file, int64_t count) {
  std::string start(std::min(file.size(), count), '\0');
  file.ReadAt(0, std::as_writable_bytes(std::span(start)));
  return start;
}

}  // namespace

int64_t SafetensorsHeaderEnd(std::string_view start, int64_t file_size, const std::string& origin) {
  RefuseLfsPointer(start, origin);
  if (std::ssize(start) <= kLengthBytes) FailTruncated(origin, file_size, kLengthBytes + 2);
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (start[kLengthBytes] != '{') {
    FailMalformedSafetensors(origin, "it does not start with a header");
  }
  if (length > kMaxHeaderBytes) {
    FailMalformedSafetensors(origin, fmt::format("its header has {} bytes, over the limit of {}",
                                                 length, kMaxHeaderBytes));
  }
  const int64_t end = kLengthBytes + static_cast<int64_t>(length);
  if (end > file_size) FailTruncated(origin, file_size, end);
  return end;
}

FileHeader ParseSafetensorsHeader(std::string_view start, int64_t file_size, std::string origin) {
  int64_t end = SafetensorsHeaderEnd(start, file_size, origin);
  std::map<std::string, StoredTensor> tensors =
      ParseEntries(start.substr(kLengthBytes, end - kLengthBytes), origin);
  std::vector<std::tuple<int64_t, int64_t, std::string_view>> places;
  places.reserve(tensors.size());
  for (auto& [name, tensor] : tensors)
    places.emplace_back(tensor.offset += end, tensor.bytes, name);
  std::sort(places.begin(), places.end());
  for (const auto& [offset, bytes, name] : places) {
    if (offset != end) {
      FailMalformedSafetensors(origin,
                               fmt::format("its tensors overlap or leave a gap at {}", name));
    }
    end += bytes;
  }
  if (end > file_size) FailTruncated(origin, file_size, end);
  if (end < file_size) FailMalformedSafetensors(origin, "it goes on after its last tensor");
  return {std::move(origin), std::move(tensors)};
}

std::map<std::string, StoredTensor> ReadSafetensorsHeader(const InputFile& file) {
  const std::string origin = file.path().string();
  const int64_t end = SafetensorsHeaderEnd(ReadStart(file, kHeaderProbeBytes), file.size(), origin);
  return ParseSafetensorsHeader(ReadStart(file, std::max(end, kHeaderProbeBytes)), file.size(),
                                origin)
      .tensors;
}

std::string FormatSafetensorsHeader(const std::map<std::string, StoredTensor>& tensors) {
  json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {offset, offset + tensor.bytes}}};
    offset += tensor.bytes;
  }
  std::string text = header.dump();
  const uint64_t length = RoundUp(std::ssize(text), 8);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace ringlet::model
