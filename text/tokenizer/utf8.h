#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ringlet::text {

struct Utf8Unit {
  enum class Kind { kCharacter, kUnfinished, kInvalid };
  Kind kind;
  // At least 1. For invalid bytes, the "maximal subpart" that one U+FFFD stands for.
  size_t size;
  char32_t code_point = 0;  // Only for kCharacter.
};

// What non-empty `bytes` start with. kUnfinished means that more bytes could make a character.
Utf8Unit FirstUtf8Unit(std::string_view bytes);

// The length of the longest prefix that is valid UTF-8.
size_t ValidUtf8Prefix(std::string_view bytes);

void AppendUtf8(char32_t code_point, std::string& text);

}  // namespace ringlet::text
