#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/ebnf.h"

namespace ringlet::text {

// Unicode scalar values, as sorted ranges that neither touch nor overlap.
class CharSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  // Inclusive.

  CharSet() = default;
  explicit CharSet(std::vector<Range> ranges);
  static CharSet Of(std::u32string_view characters);
  static CharSet All() { return ~CharSet(); }

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator-(const CharSet& other) const { return ~(~*this | other); }
  bool operator==(const CharSet&) const = default;

  bool contains(char32_t character) const;
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

// A regular expression, which must match the whole of a text.
struct Pattern {
  static constexpr int64_t kUnbounded = std::numeric_limits<int32_t>::max();
  // Each rule of a chain takes up to 20 ms to compile. XGrammar can count a longer run as it goes,
  // but its masks then take ten to a hundred times as long.
  static constexpr int64_t kLongestChain = 256;
  enum class Kind { kCharacter, kSequence, kChoice, kRepeat, kStart, kEnd };

  // ECMA-262's syntax, without assertions, back references and flags. Throws Unenforceable.
  static Pattern Parse(std::string_view source);
  // As JSON Schema reads one. If it has only one anchor, anything may come on its other side,
  // and also after a lone character or class.
  static Pattern ParseSearch(std::string_view source);
  static Pattern AnyText();

  // Narrows it to texts of so many characters. False if it is not of a shape that allows that.
  bool LimitLength(int64_t shortest, int64_t longest);

  Kind kind = Kind::kSequence;
  CharSet characters;
  std::vector<Pattern> parts;
  int64_t least = 0;  // For kRepeat, as is the next.
  int64_t most = 0;
};

// How the characters of a text are written.
struct TextEncoding {
  bool json_escapes = false;
  CharSet unwritable;
};

// What matches `pattern` and then `next`, which has no alternatives.
Expr WritePattern(Ebnf& ebnf, const Pattern& pattern, const TextEncoding& encoding,
                  const Expr& next);

}  // namespace ringlet::text
