#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"

namespace ringlet::fuzz {

struct Target {
  std::string_view name;
  // Throws InputError if the parser refuses the input. Any other way to fail is a finding.
  void (*run)(std::string_view input);
  // Inputs that the parser accepts. They need the root of the repository as the working folder.
  std::vector<std::string> (*seeds)();
};

extern const Target kSafetensors, kCsf, kConfig, kTokenizer, kJinja, kChat, kToolCalls, kLinkFrames,
    kHttpFields, kMessages, kWebAccess, kExpansion, kAnswerStream, kKernelChoice, kConstraints,
    kVllmFlags, kTiktoken, kSharing, kTerminal;

// Deals out an input from its front. Past the end, it gives zeros.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view AtMost(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string Exactly(size_t count) {
    std::string taken(AtMost(count));
    taken.resize(count);
    return taken;
  }
  int64_t Byte() { return static_cast<uint8_t>(Exactly(1)[0]); }
  // Up to the next zero byte, which is dropped.
  std::string_view Field() {
    const std::string_view taken = AtMost(rest_.find('\0'));
    AtMost(1);
    return taken;
  }

 private:
  std::string_view rest_;
};

template <class T>
std::string BytesOfValue(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string ReadTestData(const std::filesystem::path& path) {
  return ReadFile("tests/data" / path, 1 << 22);
}

// For parsers that take a path. The folder lasts as long as the process.
inline const std::filesystem::path& Scratch() {
  static const ScratchFolder folder;
  return folder.path();
}

inline std::filesystem::path PutInScratch(std::string_view name, std::string_view content) {
  WriteFile(Scratch() / name, content);
  return Scratch() / name;
}

}  // namespace ringlet::fuzz
