#include "text/jinja/text.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <utf8proc.h>

#include "text/tokenizer/utf8.h"

namespace ringlet::text::jinja {
namespace {

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

utf8proc_category_t CategoryOf(char32_t c) { return utf8proc_category(static_cast<int32_t>(c)); }

bool IsCased(char32_t c) {
  return IsUpper(c) || IsLower(c) || CategoryOf(c) == UTF8PROC_CATEGORY_LT;
}

// Whether the nearest character that case does not ignore is cased.
bool BordersOnCased(std::string_view text, char32_t (*pop)(std::string_view&)) {
  while (!text.empty()) {
    const char32_t c = pop(text);
    const utf8proc_category_t category = CategoryOf(c);
    const bool ignored = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
                         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
                         category == UTF8PROC_CATEGORY_SK ||
                         std::u32string_view(U"'.:·‘’").find(c) != std::u32string_view::npos;
    if (!ignored) return IsCased(c);
  }
  return false;
}

// The letters that grow when raised, such as ß and ﬁ, are those that grow when folded.
void AppendRaised(char32_t c, bool title, std::string& out) {
  std::array<int32_t, 4> folded{};
  auto count = utf8proc_decompose_char(static_cast<int32_t>(c), folded.data(), folded.size(),
                                       UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || IsUpper(c)) {
    folded[0] = static_cast<int32_t>(c);
    count = 1;
  }
  AppendUtf8(title ? utf8proc_totitle(folded[0]) : utf8proc_toupper(folded[0]), out);
  for (int i = 1; i < count; ++i) AppendUtf8(title ? folded[i] : utf8proc_toupper(folded[i]), out);
}

}  // namespace

int64_t CountCharacters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, [](char c) { return IsContinuation(c); });
}

std::string_view SkipCharacters(std::string_view text, int64_t count) {
  size_t at = 0;
  for (; count > 0 && at < text.size(); --count) {
    ++at;
    while (at < text.size() && IsContinuation(text[at])) ++at;
  }
  return text.substr(at);
}

char32_t PopFront(std::string_view& text) {
  const Utf8Unit unit = FirstUtf8Unit(text);
  text.remove_prefix(unit.size);
  return unit.code_point;
}

char32_t PopBack(std::string_view& text) {
  size_t last = text.size() - 1;
  while (IsContinuation(text[last])) --last;
  const char32_t character = FirstUtf8Unit(text.substr(last)).code_point;
  text = text.substr(0, last);
  return character;
}

std::string_view Excerpt(std::string_view text, int64_t characters) {
  return text.substr(0, text.size() - SkipCharacters(text, characters).size());
}

bool IsSpace(char32_t character) {
  if (character < 0x80) {
    return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ');
  }
  const utf8proc_category_t category = CategoryOf(character);
  return character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool IsPrintable(char32_t character) {
  const utf8proc_category_t category = CategoryOf(character);
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

bool IsLetter(char32_t character) {
  const utf8proc_category_t category = CategoryOf(character);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool IsDigit(char32_t character) { return CategoryOf(character) == UTF8PROC_CATEGORY_ND; }
bool IsUpper(char32_t character) { return CategoryOf(character) == UTF8PROC_CATEGORY_LU; }
bool IsLower(char32_t character) { return CategoryOf(character) == UTF8PROC_CATEGORY_LL; }

std::string_view StripLeft(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(PopFront(rest));) text = rest;
  return text;
}

std::string_view StripRight(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(PopBack(rest));) text = rest;
  return text;
}

size_t FindText(std::string_view text, std::string_view needle, size_t from) {
  if (from > text.size()) return std::string_view::npos;
  // memmem is linear for any needle, but slower to start.
  if (needle.size() <= 32) return text.find(needle, from);
  const void* found = memmem(text.data() + from, text.size() - from, needle.data(), needle.size());
  return found ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

std::string ChangeCase(std::string_view text, Case wanted) {
  std::string out;
  bool after_cased = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view before = text.substr(0, text.size() - rest.size());
    const char32_t c = PopFront(rest);
    if (wanted == Case::kUpper || (wanted == Case::kCapitalized && before.empty()) ||
        (wanted == Case::kTitle && !after_cased)) {
      AppendRaised(c, wanted != Case::kUpper, out);
    } else if (c == U'İ') {
      out += "i\u0307";
    } else if (c == U'Σ' && BordersOnCased(before, PopBack) && !BordersOnCased(rest, PopFront)) {
      out += "ς";
    } else {
      AppendUtf8(utf8proc_tolower(static_cast<int32_t>(c)), out);
    }
    after_cased = wanted == Case::kTitle && IsCased(c);
  }
  return out;
}

bool IsOneOf(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const size_t size = std::min(words.find(' '), words.size());
    if (words.substr(0, size) == word) return true;
    words.remove_prefix(std::min(size + 1, words.size()));
  }
  return false;
}

}  // namespace ringlet::text::jinja
