#pragma once

#include <optional>
#include <string>
#include <string_view>

// A byte-level vocabulary spells each of the 256 bytes as one printable character: a space is "Ġ".
namespace ringlet::text {

std::string SpellBytes(std::string_view bytes);

// The inverse. `spelling` is valid UTF-8; nothing if it has a character outside the alphabet.
std::optional<std::string> SpelledBytes(std::string_view spelling);

}  // namespace ringlet::text
