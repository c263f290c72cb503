#include "cli/terminal/text_layout.h"

#include <algorithm>

#include "text/tokenizer/utf8.h"

namespace ringlet::cli {
namespace {

std::u32string PrintableCharacters(std::string_view bytes) {
  std::u32string characters;
  while (!bytes.empty()) {
    const auto [kind, size, c] = text::FirstUtf8Unit(bytes);
    // YAML ends a line at the last two.
    const bool control = c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x2028 || c == 0x2029;
    characters += kind != text::Utf8Unit::Kind::kCharacter ? U'?'
                  : c == '\n' || c == '\t'                 ? U' '
                  : control                                ? U'?'
                                                           : c;
    bytes.remove_prefix(size);
  }
  return characters;
}

std::string BytesOfCharacters(std::u32string_view characters) {
  std::string bytes;
  for (const char32_t c : characters) text::AppendUtf8(c, bytes);
  return bytes;
}

}  // namespace

std::string Wrap(std::string_view text, std::string_view lead, std::string_view indent) {
  const std::u32string characters = PrintableCharacters(text);
  std::u32string_view rest = characters;
  std::string lines;
  for (std::string_view margin = lead; lines.empty() || !rest.empty(); margin = indent) {
    const size_t room = kColumns - margin.size();
    const size_t space = rest.size() <= room ? rest.size() : rest.rfind(' ', room);
    const size_t taken = space == std::u32string_view::npos ? room : space;
    std::string line = std::string(margin) + BytesOfCharacters(rest.substr(0, taken));
    line.erase(line.find_last_not_of(' ') + 1);
    lines += line + '\n';
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', taken), rest.size()));
  }
  return lines;
}

std::string Elide(std::string_view text, size_t columns) {
  std::u32string characters = PrintableCharacters(text);
  if (characters.size() > columns)
    characters.replace((columns - 3) / 2, characters.size() - (columns - 3), U"...");
  return BytesOfCharacters(characters);
}

}  // namespace ringlet::cli
