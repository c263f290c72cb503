#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ringlet::text {

class Tokenizer;

// The bytes by which a grammar knows each token. Workers get it in place of a tokenizer.
struct TokenTable {
  // Begins a control token's spelling, in place of its text. No UTF-8 has the first byte, and a
  // grammar's free text excludes the second, so only a grammar that names its id matches one.
  static constexpr std::string_view kControl{"\xFF\0", 2};

  // Ids that the tokenizer lacks are spelled as nothing, and no grammar allows them.
  static TokenTable Of(const Tokenizer& tokenizer, int64_t vocabulary);

  int64_t size() const { return std::ssize(ends); }
  std::string_view operator[](int64_t id) const {
    const uint32_t begin = id == 0 ? 0 : ends[id - 1];
    return std::string_view(bytes).substr(begin, ends[id] - begin);
  }
  bool IsControl(int64_t id) const { return (*this)[id].starts_with(kControl); }

  std::string bytes;
  std::vector<uint32_t> ends;
};

}  // namespace ringlet::text
