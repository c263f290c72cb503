#include "model/engram/token_key.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::model {
namespace {

struct CodePoints {
  char32_t first, last;
};

// The model was trained through `tokenizers`, which has the marks and decompositions of Unicode 9.
// These gained one or the other later, up to Unicode 15.
constexpr CodePoints kUnknownInTraining[] = {
    {0x07FD, 0x07FD},   {0x0898, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},
    {0x0AFA, 0x0AFF},   {0x0B55, 0x0B55},   {0x0C04, 0x0C04},   {0x0C3C, 0x0C3C},
    {0x0CF3, 0x0CF3},   {0x0D00, 0x0D00},   {0x0D3B, 0x0D3C},   {0x0D81, 0x0D81},
    {0x0EBA, 0x0EBA},   {0x0ECE, 0x0ECE},   {0x1715, 0x1715},   {0x180F, 0x180F},
    {0x1ABF, 0x1ACE},   {0x1CF7, 0x1CF7},   {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},
    {0xA7F2, 0xA7F4},   {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},   {0xAB69, 0xAB69},
    {0x10781, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA}, {0x10D24, 0x10D27},
    {0x10EAB, 0x10EAC}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
    {0x11070, 0x11070}, {0x11073, 0x11074}, {0x110C2, 0x110C2}, {0x11145, 0x11146},
    {0x111C9, 0x111C9}, {0x111CE, 0x111CF}, {0x11241, 0x11241}, {0x1133B, 0x1133B},
    {0x1145E, 0x1145E}, {0x1182C, 0x1183A}, {0x11930, 0x11935}, {0x11937, 0x11938},
    {0x1193B, 0x1193E}, {0x11940, 0x11940}, {0x11942, 0x11943}, {0x119D1, 0x119D7},
    {0x119DA, 0x119E0}, {0x119E4, 0x119E4}, {0x11A01, 0x11A0A}, {0x11A33, 0x11A39},
    {0x11A3B, 0x11A3E}, {0x11A47, 0x11A47}, {0x11A51, 0x11A5B}, {0x11A8A, 0x11A99},
    {0x11D31, 0x11D36}, {0x11D3A, 0x11D3A}, {0x11D3C, 0x11D3D}, {0x11D3F, 0x11D45},
    {0x11D47, 0x11D47}, {0x11D8A, 0x11D8E}, {0x11D90, 0x11D91}, {0x11D93, 0x11D97},
    {0x11EF3, 0x11EF6}, {0x11F00, 0x11F01}, {0x11F03, 0x11F03}, {0x11F34, 0x11F3A},
    {0x11F3E, 0x11F42}, {0x13440, 0x13440}, {0x13447, 0x13455}, {0x16F4F, 0x16F4F},
    {0x16F7F, 0x16F87}, {0x16FE4, 0x16FE4}, {0x16FF0, 0x16FF1}, {0x1CF00, 0x1CF2D},
    {0x1CF30, 0x1CF46}, {0x1E030, 0x1E06D}, {0x1E08F, 0x1E08F}, {0x1E130, 0x1E136},
    {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF}, {0x1E4EC, 0x1E4EF}, {0x1F16C, 0x1F16C},
    {0x1FBF0, 0x1FBF9},
};

// DeepSeek hides a lone space from the trimming as this, and then turns every one into a space.
constexpr std::string_view kSpaceStandIn = "\uE000";

// Two Vedic signs have since become letters.
bool WasMark(char32_t code_point) {
  return text::IsMark(code_point) || code_point == 0x1CF2 || code_point == 0x1CF3;
}

// Marks need no ordering, because all that have an order are dropped.
std::u32string WithoutMarks(char32_t code_point) {
  const auto* range =
      std::ranges::lower_bound(kUnknownInTraining, code_point, {}, &CodePoints::last);
  if (range != std::end(kUnknownInTraining) && range->first <= code_point) return {code_point};
  std::u32string parts = text::CompatibilityDecomposition(code_point);
  std::erase_if(parts, WasMark);
  return parts;
}

std::string FoldText(std::string_view text) {
  std::string folded;
  while (!text.empty()) {
    const text::Utf8Unit unit = text::FirstUtf8Unit(text);
    for (const char32_t part : WithoutMarks(unit.code_point)) {
      if (part != ' ' && part != '\t' && part != '\r' && part != '\n') {
        text::AppendUtf8(text::ToLower(part), folded);
      } else if (!folded.ends_with(' ')) {
        folded += ' ';
      }
    }
    text.remove_prefix(unit.size);
  }
  return folded;
}

}  // namespace

std::string TokenKey(std::string_view text) {
  std::string key = FoldText(text);
  if (key != " ") key = std::string(text::TrimTrailingSpace(text::TrimLeadingSpace(key)));
  for (size_t at = 0; (at = key.find(kSpaceStandIn, at)) != std::string::npos;) {
    key.replace(at, kSpaceStandIn.size(), 1, ' ');
  }
  return key.empty() ? std::string(text) : key;
}

}  // namespace ringlet::model
