#include "text/tokenizer/utf8.h"

#include <array>
#include <cstdint>

namespace ringlet::text {

Utf8Unit FirstUtf8Unit(std::string_view bytes) {
  using enum Utf8Unit::Kind;
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {kCharacter, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {kInvalid, 1};

  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code_point = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {kUnfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {kInvalid, i};
    code_point = (code_point << 6) | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {kCharacter, size, code_point};
}

size_t ValidUtf8Prefix(std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const Utf8Unit unit = FirstUtf8Unit(bytes.substr(valid));
    if (unit.kind != Utf8Unit::Kind::kCharacter) break;
    valid += unit.size;
  }
  return valid;
}

void AppendUtf8(char32_t code_point, std::string& text) {
  constexpr std::array<char32_t, 4> kLeadBits = {0x00, 0xC0, 0xE0, 0xF0};
  int trailing = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeadBits[trailing] | (code_point >> (6 * trailing)));
  while (trailing-- > 0) text += static_cast<char>(0x80 | ((code_point >> (6 * trailing)) & 0x3F));
}

}  // namespace ringlet::text
