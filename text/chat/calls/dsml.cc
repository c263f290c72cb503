// DeepSeek-V4:
//   <｜DSML｜tool_calls>
//   <｜DSML｜invoke name="f">
//   <｜DSML｜parameter name="n" string="false">[1, 2]</｜DSML｜parameter>
//   </｜DSML｜invoke>
//   </｜DSML｜tool_calls>
// V4.1's tags are " calls", " invoke" and " parameter", and V3.2's first is "function_calls". Any
// spelling is read from any model. At long context they leave out the first tag or a closing one,
// or give the arguments as one JSON object.

#include "text/chat/calls/grammar.h"

namespace ringlet::text {
namespace {

using Exits = std::vector<CallGrammar::Exit>;

// With and without a space after the DSML token.
Exits InBothSpellings(Exits exits) {
  constexpr std::string_view kToken = "｜DSML｜";
  for (size_t i = 0, count = exits.size(); i < count; ++i) {
    CallGrammar::Exit spaced = exits[i];
    const size_t at = spaced.marker.find(kToken);
    if (at == std::string::npos) continue;
    spaced.marker.insert(at + kToken.size(), " ");
    exits.push_back(std::move(spaced));
  }
  return exits;
}

// Adds the block's tag in each of its names, after `lead`.
Exits WithBlockTags(Exits exits, const std::string& lead, int next, bool ends_call = false) {
  for (const char* name : {"tool_calls>", " calls>", "function_calls>"}) {
    exits.push_back({lead + "｜DSML｜" + name, next, ends_call});
  }
  return exits;
}

CallSpelling DsmlSpelling(const std::string& block, const std::string& space) {
  const std::string token = "｜DSML｜" + space;
  return {.open = "<" + token + block + ">\n",
          .close = "</" + token + block + ">",
          .before_name = "<" + token + "invoke name=\"",
          .after_name = "\">\n",
          .after_arguments = "</" + token + "invoke>\n",
          .tags = CallSpelling::Tags{"<" + token + "parameter name=\"", R"(" string="true">)",
                                     R"(" string="false">)", "</" + token + "parameter>\n"}};
}

CallGrammar MakeDsmlCalls(CallSpelling spelling) {
  using Text = CallGrammar::Text;
  enum { kContent, kBlock, kName, kCall, kKey, kString, kJson, kTyped, kObject };
  const CallGrammar::Exit invoke{"<｜DSML｜invoke name=\"", kName};
  const CallGrammar::Exit end{"</｜DSML｜invoke>", kBlock, /*ends_call=*/true};
  const CallGrammar::Exit key{"<｜DSML｜parameter name=\"", kKey};
  const Exits after_argument =
      WithBlockTags(InBothSpellings({key, end, {invoke.marker, kName, /*ends_call=*/true}}), "</",
                    kContent, /*ends_call=*/true);
  // Each of those has the DSML token, which is never part of a value.
  Exits value_ends = CallGrammar::WithNewlineBefore(after_argument);
  for (const auto& close : InBothSpellings({{"</｜DSML｜parameter>", kCall}})) {
    value_ends.push_back(close);
  }
  Exits in_call = after_argument;
  in_call.push_back({.marker = "{", .next = kObject, .read_again = true});
  return {
      {
          {Text::kContent, WithBlockTags(InBothSpellings({invoke}), "<", kBlock)},
          {Text::kSpace, WithBlockTags(InBothSpellings({invoke}), "</", kContent)},
          {Text::kName, {{"\">", kCall}}},
          {Text::kSpace, in_call},
          {Text::kKey,
           {{R"(" string="true">)", kString}, {R"(" string="false">)", kJson}, {"\">", kTyped}}},
          {Text::kString, value_ends},
          {Text::kJson, value_ends},
          {Text::kTyped, value_ends},
          {Text::kObject, {{"", kCall}}},
      },
      nullptr,
      std::move(spelling)};
}

}  // namespace

const CallGrammar& DsmlCalls() {
  static const CallGrammar grammar = MakeDsmlCalls(DsmlSpelling("tool_calls", ""));
  return grammar;
}

const CallGrammar& DsmlV32Calls() {
  static const CallGrammar grammar = MakeDsmlCalls(DsmlSpelling("function_calls", ""));
  return grammar;
}

const CallGrammar& DsmlV41Calls() {
  static const CallGrammar grammar = MakeDsmlCalls(DsmlSpelling("calls", " "));
  return grammar;
}

}  // namespace ringlet::text
