#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ringlet::text::jinja {

// Python's notions of characters. All text here is valid UTF-8.

int64_t CountCharacters(std::string_view text);
// What follows the first `count` characters.
std::string_view SkipCharacters(std::string_view text, int64_t count);
// These remove a character from non-empty `text`.
char32_t PopFront(std::string_view& text);
char32_t PopBack(std::string_view& text);
// A prefix that is short enough for a message.
std::string_view Excerpt(std::string_view text, int64_t characters = 100);

bool IsSpace(char32_t character);
bool IsPrintable(char32_t character);
bool IsLetter(char32_t character);
bool IsDigit(char32_t character);  // Category Nd.
bool IsUpper(char32_t character);
bool IsLower(char32_t character);

std::string_view StripLeft(std::string_view text);
std::string_view StripRight(std::string_view text);
// As string_view::find, but in linear time.
size_t FindText(std::string_view text, std::string_view needle, size_t from = 0);

enum class Case { kLower, kUpper, kCapitalized, kTitle };
std::string ChangeCase(std::string_view text, Case wanted);

// Whether `word` is among the space-separated `words`.
bool IsOneOf(std::string_view word, std::string_view words);

}  // namespace ringlet::text::jinja
