#include "text/grammar/pattern.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace ringlet::text {
namespace {

using PatternKind = Pattern::Kind;

constexpr char32_t kLastCharacter = 0x10FFFF;
constexpr CharSet::Range kSurrogates = {0xD800, 0xDFFF};

struct Width {
  int64_t least = 0, most = 0;
};

Width WidthOf(const Pattern& pattern) {
  Width width;
  if (pattern.kind == PatternKind::kCharacter) width = {1, 1};
  if (pattern.kind == PatternKind::kChoice) width.least = Pattern::kUnbounded;
  for (const Pattern& part : pattern.parts) {
    const auto [least, most] = WidthOf(part);
    width = pattern.kind == PatternKind::kChoice
                ? Width{std::min(width.least, least), std::max(width.most, most)}
            : pattern.kind == PatternKind::kRepeat
                ? Width{least * pattern.least, most * pattern.most}
                : Width{width.least + least, width.most + most};
  }
  return {std::min(width.least, Pattern::kUnbounded), std::min(width.most, Pattern::kUnbounded)};
}

bool IsRun(const Pattern& pattern) {
  return pattern.kind == PatternKind::kRepeat && pattern.parts[0].kind == PatternKind::kCharacter;
}

Expr ClassOf(const CharSet& set) {
  Expr ranges;
  for (const auto& [first, last] : set.ranges()) {
    ranges += fmt::format("\\U{:08x}", uint32_t{first});
    if (last > first) ranges += fmt::format("-\\U{:08x}", uint32_t{last});
  }
  return ranges.empty() ? "" : "[" + ranges + "]";
}

class PatternWriter {
 public:
  PatternWriter(Ebnf& ebnf, const TextEncoding& encoding) : ebnf_(ebnf), encoding_(encoding) {}

  Expr Write(const Pattern& pattern, Expr next) {
    // Repeats of what matches no character add no rule, so the grammar's limits miss them.
    if (++steps_ > 4 * Ebnf::kMaxRules) throw Unenforceable("repeats too often. Simplify it.");
    if (next.empty()) return {};
    std::vector<Expr> choices;
    switch (pattern.kind) {
      case PatternKind::kCharacter:
        return WriteCharacter(pattern.characters - encoding_.unwritable, next);
      case PatternKind::kRepeat:
        return WriteRepeat(pattern, std::move(next));
      case PatternKind::kChoice:
        for (const Pattern& part : pattern.parts) choices.push_back(Write(part, next));
        return AnyOf(choices);
      case PatternKind::kSequence:
      case PatternKind::kStart:
      case PatternKind::kEnd:
        break;
    }
    for (const Pattern& part : std::views::reverse(pattern.parts))
      next = Write(part, ebnf_.Rule(next));
    return next;
  }

 private:
  Expr WriteCharacter(const CharSet& set, const Expr& next) {
    if (!encoding_.json_escapes) return Sequence({ClassOf(set), next});
    constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t";
    constexpr std::u32string_view kLetters = U"\"\\bfnrt";
    std::u32string letters;
    for (size_t i = 0; i < kEscaped.size(); ++i) {
      if (set.contains(kEscaped[i])) letters += kLetters[i];
    }
    Expr escape = ClassOf(CharSet::Of(letters));
    if (set == CharSet::All()) {  // Surrogates come only in pairs.
      escape = ebnf_.Rule(escape + R"( | "/" | "u" ([0-9a-cefA-CEF] [0-9a-fA-F] | [dD] [0-7]))" +
                          R"( [0-9a-fA-F]{2} | "u" [dD] [89abAB] [0-9a-fA-F]{2} "\\u" [dD])" +
                          R"( [c-fC-F] [0-9a-fA-F]{2})");
    }
    const CharSet plain = set - CharSet({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
    return AnyOf({Sequence({ClassOf(plain), next}), Sequence({Literal("\\"), escape, next})});
  }

  Expr WriteRepeat(const Pattern& repeat, Expr next) {
    const Pattern& body = repeat.parts[0];
    const int64_t optional = repeat.most - repeat.least;
    if (repeat.most == Pattern::kUnbounded) {
      next = Loop(body, next);
    } else if (optional > Pattern::kLongestChain && IsRun(repeat)) {
      const Expr run = ebnf_.Declare();
      ebnf_.Define(run, Loop(body, kEpsilon), fmt::format("[max_chars={}]", optional));
      next = Sequence({run, next});
    } else {
      const Expr end = next;
      for (int64_t i = 0; i < optional; ++i) next = AnyOf({end, Write(body, ebnf_.Rule(next))});
    }
    for (int64_t i = 0; i < repeat.least; ++i) next = Write(body, ebnf_.Rule(next));
    return next;
  }

  Expr Loop(const Pattern& body, const Expr& next) {
    Expr loop = ebnf_.Declare();
    ebnf_.Define(loop, AnyOf({next, Write(body, loop)}));
    return loop;
  }

  Ebnf& ebnf_;
  const TextEncoding& encoding_;
  size_t steps_ = 0;
};

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  const auto append = [&](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || first > ranges_.back().second + 1) ranges_.emplace_back(first, last);
    ranges_.back().second = std::max(ranges_.back().second, last);
  };
  for (const auto& [first, last] : ranges)
    append(first, std::min<char32_t>(last, kSurrogates.first - 1));
  for (const auto& [first, last] : ranges)
    append(std::max<char32_t>(first, kSurrogates.second + 1), std::min(last, kLastCharacter));
}

CharSet CharSet::Of(std::u32string_view characters) {
  std::vector<Range> ranges;
  for (const char32_t each : characters) ranges.emplace_back(each, each);
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  gaps.emplace_back(next, kLastCharacter);
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

bool CharSet::contains(char32_t character) const {
  return std::ranges::any_of(
      ranges_, [&](Range range) { return range.first <= character && character <= range.second; });
}

Pattern Pattern::AnyText() {
  return {Kind::kSequence,
          {},
          {{Kind::kRepeat, {}, {{Kind::kCharacter, CharSet::All()}}, 0, kUnbounded}}};
}

// Only the last run of single characters gives way.
bool Pattern::LimitLength(int64_t shortest, int64_t longest) {
  const Width whole = WidthOf(*this);
  if (shortest <= whole.least && whole.most <= longest) return true;
  const auto run = std::find_if(parts.rbegin(), parts.rend(), IsRun);
  if (kind != Kind::kSequence || run == parts.rend()) return false;
  Pattern others = *this;
  others.parts.erase(others.parts.begin() + (parts.rend() - run - 1));
  const Width rest = WidthOf(others);
  run->least = std::max(run->least, shortest - rest.least);
  if (longest < kUnbounded) run->most = std::min(run->most, longest - rest.most);
  return run->least <= run->most;
}

Expr WritePattern(Ebnf& ebnf, const Pattern& pattern, const TextEncoding& encoding,
                  const Expr& next) {
  return ebnf.Rule(PatternWriter(ebnf, encoding).Write(pattern, next));
}

}  // namespace ringlet::text
