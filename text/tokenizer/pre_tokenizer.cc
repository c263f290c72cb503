#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "core/error.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

using PieceSink = PreTokenizer::PieceSink;

constexpr size_t kMaxSteps = 64;  // Cutting recurses once per step.

auto CutterFor(const SplitStep& step) {
  const auto regex = std::make_shared<const Regex>(
      step.pattern, step.literal ? Regex::Syntax::kLiteral : Regex::Syntax::kPattern);
  return [regex, keep_gaps = step.keep_gaps, keep_matches = step.keep_matches](
             std::string_view text, const PieceSink& sink) {
    size_t gap = 0;
    regex->ForEachMatch(text, [&](size_t begin, size_t end) {
      if (keep_gaps) sink(text.substr(gap, begin - gap));
      if (keep_matches) sink(text.substr(begin, end - begin));
      gap = end;
    });
    if (keep_gaps) sink(text.substr(gap));
  };
}

auto CutterFor(const DigitsStep& step) {
  return [step](std::string_view text, const PieceSink& sink) {
    size_t begin = 0;
    bool after_digit = false;
    for (size_t position = 0; position < text.size();) {
      const Utf8Unit unit = FirstUtf8Unit(text.substr(position));
      const bool digit = IsNumeric(unit.code_point);
      if (digit != after_digit || (digit && step.individual)) {
        sink(text.substr(begin, position - begin));
        begin = position;
      }
      after_digit = digit;
      position += unit.size;
    }
    sink(text.substr(begin));
  };
}

auto CutterFor(const PrefixSpaceStep&) {
  return [](std::string_view text, const PieceSink& sink) {
    sink(std::string(text.starts_with(' ') ? "" : " ").append(text));
  };
}

auto CutterFor(const RunLimitStep& step) {
  return [step](std::string_view text, const PieceSink& sink) {
    if (std::ssize(text) <= std::min(step.characters, step.run)) return sink(text);
    size_t begin = 0;
    int64_t run = 0;
    bool after_space = false;
    for (size_t position = 0, count = 0; position < text.size(); ++count, ++run) {
      const Utf8Unit unit = FirstUtf8Unit(text.substr(position));
      // As Python's isspace, which also takes the four separators of ASCII.
      const bool space = (unit.code_point >= 0x1C && unit.code_point <= 0x1F) ||
                         TrimLeadingSpace(text.substr(position, unit.size)).empty();
      if (space != std::exchange(after_space, space)) run = 0;
      if (run == step.run || count % step.characters == 0) {
        sink(text.substr(begin, position - begin));
        begin = position;
        run = 0;
      }
      position += unit.size;
    }
    sink(text.substr(begin));
  };
}

}  // namespace

PreTokenizer::PreTokenizer(std::span<const PreTokenizerStep> steps) {
  if (steps.size() > kMaxSteps) {
    throw InputError("pre_tokenizer has more than {} steps. Check that it is the right file.",
                     kMaxSteps);
  }
  for (const PreTokenizerStep& step : steps) {
    cutters_.push_back(std::visit([](const auto& s) -> Cutter { return CutterFor(s); }, step));
  }
}

void PreTokenizer::ForEachPiece(std::string_view text, const PieceSink& sink) const {
  CutFrom(0, text, sink);
}

void PreTokenizer::CutFrom(size_t step, std::string_view piece, const PieceSink& sink) const {
  if (piece.empty()) return;
  if (step == cutters_.size()) {
    sink(piece);
  } else {
    cutters_[step](piece, [&](std::string_view part) { CutFrom(step + 1, part, sink); });
  }
}

}  // namespace ringlet::text
