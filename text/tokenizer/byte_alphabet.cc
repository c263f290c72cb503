#include "text/tokenizer/byte_alphabet.h"

#include <array>
#include <cstdint>

#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

constexpr std::array<char32_t, 256> kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t next_stand_in = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= 0x21 && byte <= 0x7E) || (byte >= 0xA1 && byte != 0xAD);
    characters[byte] = printable ? byte : next_stand_in++;
  }
  return characters;
}();

constexpr int16_t kNoByte = -1;
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 0x100 + 68> bytes{};
  bytes.fill(kNoByte);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string SpellBytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) AppendUtf8(kCharacterOfByte[static_cast<uint8_t>(byte)], spelling);
  return spelling;
}

std::optional<std::string> SpelledBytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Unit unit = FirstUtf8Unit(spelling);
    if (unit.code_point >= kByteOfCharacter.size()) return std::nullopt;
    const int16_t byte = kByteOfCharacter[unit.code_point];
    if (byte == kNoByte) return std::nullopt;
    bytes += static_cast<char>(byte);
    spelling.remove_prefix(unit.size);
  }
  return bytes;
}

}  // namespace ringlet::text
