#include <algorithm>
#include <optional>

#include "text/grammar/pattern.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

constexpr size_t kMaxPatternBytes = 8192;
constexpr int kMaxGroupDepth = 32;

class PatternParser {
 public:
  explicit PatternParser(std::string_view source) : rest_(source) {
    if (source.size() > kMaxPatternBytes)
      throw Unenforceable("has more than {} bytes. Shorten it.", kMaxPatternBytes);
  }

  Pattern ParseAll() {
    Pattern pattern = Choice(0);
    if (!rest_.empty()) Malformed("a ) that closes nothing");
    CheckAnchors(pattern, /*first=*/true, /*last=*/true);
    return pattern;
  }

 private:
  using Kind = Pattern::Kind;

  [[noreturn]] static void Malformed(std::string_view what) {
    throw Unenforceable("is no regular expression: it has {}. Correct it.", what);
  }
  [[noreturn]] static void Unsupported(std::string_view what) {
    throw Unenforceable("has {}, which cannot be enforced. Write it without.", what);
  }

  // Where the text begins or ends anyway, an anchor asks for nothing.
  static void CheckAnchors(const Pattern& pattern, bool first, bool last) {
    if ((pattern.kind == Kind::kStart && !first) || (pattern.kind == Kind::kEnd && !last))
      Unsupported("^ or $ in its middle");
    const bool once = pattern.kind != Kind::kRepeat || pattern.most <= 1;
    const bool row = pattern.kind == Kind::kSequence;
    for (const Pattern& part : pattern.parts) {
      CheckAnchors(part, first && once && (!row || &part == &pattern.parts.front()),
                   last && once && (!row || &part == &pattern.parts.back()));
    }
  }

  bool Take(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  char32_t Next() {
    if (rest_.empty()) Malformed("an end that comes too soon");
    const Utf8Unit unit = FirstUtf8Unit(rest_);
    if (unit.kind != Utf8Unit::Kind::kCharacter) Malformed("bytes that are not UTF-8");
    rest_.remove_prefix(unit.size);
    return unit.code_point;
  }

  // Of at most `most` digits. Nothing if there is none.
  std::optional<int64_t> Number(int base, size_t most) {
    const std::string_view digits = base == 10 ? "0123456789" : "0123456789abcdefABCDEF";
    const size_t count = std::min({rest_.find_first_not_of(digits), rest_.size(), most});
    if (count == 0) return std::nullopt;
    const int64_t number = std::stoll(std::string(rest_.substr(0, count)), nullptr, base);
    rest_.remove_prefix(count);
    return number;
  }

  Pattern Choice(int depth) {
    if (depth > kMaxGroupDepth) Unsupported("groups that nest so deep");
    Pattern choice{Kind::kChoice};
    do {
      Pattern& row = choice.parts.emplace_back();
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')')
        row.parts.push_back(Quantified(Atom(depth)));
    } while (Take("|"));
    if (choice.parts.size() > 1) return choice;
    return std::move(choice.parts.front());
  }

  std::optional<std::pair<int64_t, int64_t>> Quantifier() {
    if (Take("*")) return std::pair(0, Pattern::kUnbounded);
    if (Take("+")) return std::pair(1, Pattern::kUnbounded);
    if (Take("?")) return std::pair(0, 1);
    const std::string_view before = rest_;
    if (!Take("{")) return std::nullopt;
    const std::optional<int64_t> least = Number(10, 9);
    const std::optional<int64_t> most = Take(",") ? Number(10, 9) : least;
    if ((least || most) && Take("}"))
      return std::pair(least.value_or(0), most.value_or(Pattern::kUnbounded));
    rest_ = before;  // It is a brace.
    return std::nullopt;
  }

  Pattern Quantified(Pattern atom) {
    const auto counts = Quantifier();
    if (!counts) return atom;
    if (counts->first > counts->second) Malformed("a repeat whose least count is above its most");
    Take("?");  // A lazy repeat matches the same texts.
    Pattern repeat{.kind = Kind::kRepeat, .least = counts->first, .most = counts->second};
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  Pattern Atom(int depth) {
    if (Quantifier()) Malformed("a repeat of nothing");
    if (Take("^") || Take("\\A")) return {Kind::kStart};
    if (Take("$") || Take("\\Z") || Take("\\z")) return {Kind::kEnd};
    if (Take("(")) return Group(depth);
    if (Take("[")) return {Kind::kCharacter, Class()};
    if (Take(".")) return {Kind::kCharacter, ~CharSet::Of(U"\n\r\u2028\u2029")};
    if (rest_.starts_with("\\b")) Unsupported("a word boundary");
    return {Kind::kCharacter, Characters(/*negated=*/false)};
  }

  Pattern Group(int depth) {
    if (Take("?=") || Take("?!") || Take("?<=") || Take("?<!")) Unsupported("a lookaround");
    if (Take("?<") || Take("?P<")) {
      while (Next() != '>') {
      }
    } else if (!Take("?:") && Take("?")) {
      Unsupported("flags, or a special group");
    }
    Pattern group = Choice(depth + 1);
    if (!Take(")")) Malformed("a ( that is never closed");
    return group;
  }

  CharSet Class() {
    const bool negated = Take("^");
    // Dialects differ on whether that bracket closes the class, and on what these two mean.
    if (rest_.starts_with("]")) Unsupported("a class that begins with ]");
    std::vector<CharSet::Range> ranges;
    const auto single = [](const CharSet& set) {
      return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].second;
    };
    while (!Take("]")) {
      if (Take("[:") || Take("&&")) Unsupported("[: or && in a class");
      const CharSet first = Characters(negated);
      std::ranges::copy(first.ranges(), std::back_inserter(ranges));
      if (!single(first) || rest_.starts_with("-]") || !Take("-")) continue;
      const CharSet last = Characters(negated);
      if (!single(last) || last.ranges() < first.ranges()) Malformed("a range that is not one");
      ranges.back().second = last.ranges()[0].first;
    }
    const CharSet set(std::move(ranges));
    return negated ? ~set : set;
  }

  // One character, or an escape. `negated` says that they will be ruled out.
  CharSet Characters(bool negated) {
    const auto one = [](char32_t character) { return CharSet({{character, character}}); };
    if (!Take("\\")) return one(Next());
    const CharSet digits({{'0', '9'}});
    const CharSet word({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    // What every dialect takes for white space is allowed, and what any does is ruled out.
    const CharSet surely_space = CharSet::Of(U" \t\n\v\f\r");
    const CharSet maybe_space =
        surely_space | CharSet({{0x1C, 0x1F}, {0x2000, 0x200A}}) |
        CharSet::Of(U"\x85\u00A0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF");
    const char32_t letter = Next();
    if (letter == 'd' || letter == 'D') return letter == 'd' ? digits : ~digits;
    if (letter == 'w' || letter == 'W') return letter == 'w' ? word : ~word;
    if (letter == 's') return negated ? maybe_space : surely_space;
    if (letter == 'S') return ~(negated ? surely_space : maybe_space);
    if (letter == 'x' || letter == 'u') return one(CodePoint(letter == 'x' ? 2 : 4));
    if (const size_t at = std::u32string_view(U"btnvfr").find(letter); at != std::string::npos)
      return one('\b' + at);
    if (word.contains(letter) && letter != '_')
      Unsupported(fmt::format("\\{}", static_cast<char>(letter)));
    return one(letter);
  }

  char32_t CodePoint(size_t digits) {
    const bool braced = Take("{");
    const size_t before = rest_.size();
    const int64_t number = Number(16, braced ? 6 : digits).value_or(-1);
    if (number < 0 || (braced ? !Take("}") : before - rest_.size() != digits))
      Malformed("an escape with the wrong number of digits");
    return static_cast<char32_t>(number);
  }

  std::string_view rest_;
};

}  // namespace

Pattern Pattern::Parse(std::string_view source) { return PatternParser(source).ParseAll(); }

Pattern Pattern::ParseSearch(std::string_view source) {
  Pattern pattern = Parse(source);
  if (pattern.kind != Kind::kSequence) return pattern;
  std::vector<Pattern>& parts = pattern.parts;
  if (parts.empty()) return AnyText();
  const bool starts = parts.front().kind == Kind::kStart;
  const bool ends = parts.back().kind == Kind::kEnd;
  // An anchor in a group would no longer be at the edge.
  const auto count = [&](char anchor) { return std::ranges::count(source, anchor); };
  if (starts && count('$') == 0 && !ends) parts.push_back(AnyText().parts[0]);
  if (parts.size() == 1 && parts[0].kind == Kind::kCharacter) parts.push_back(AnyText().parts[0]);
  // Before a repeat, that would let every character be where the repeat begins.
  if (ends && count('^') == 0 && !starts && parts[0].kind != Kind::kRepeat)
    parts.insert(parts.begin(), AnyText().parts[0]);
  return pattern;
}

}  // namespace ringlet::text
