// DeepSeek-V4:
//   <｜DSML｜tool_calls>
//   <｜DSML｜invoke name="f">
//   <｜DSML｜parameter name="n" string="false">[1, 2]</｜DSML｜parameter>
//   </｜DSML｜invoke>
//   </｜DSML｜tool_calls>
// V4.1's tags are " calls", " invoke" and " parameter". Either spelling is read from either model.

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& DsmlCalls() {
  using Text = CallGrammar::Text;
  enum { kContent, kBlock, kName, kCall, kKey, kString, kJson, kTyped };
  const auto value = [](Text text) {
    return CallGrammar::State{text,
                              {{"</｜DSML｜parameter>", kCall}, {"</｜DSML｜ parameter>", kCall}}};
  };
  static const CallGrammar grammar{{
      CallGrammar::ContentUntil({"<｜DSML｜tool_calls>", "<｜DSML｜ calls>"}, kBlock),
      {Text::kSpace,
       {{"<｜DSML｜invoke name=\"", kName},
        {"<｜DSML｜ invoke name=\"", kName},
        {"</｜DSML｜tool_calls>", kContent},
        {"</｜DSML｜ calls>", kContent}}},
      {Text::kName, {{"\">", kCall}}},
      {Text::kSpace,
       {{"<｜DSML｜parameter name=\"", kKey},
        {"<｜DSML｜ parameter name=\"", kKey},
        {"</｜DSML｜invoke>", kBlock, /*ends_call=*/true},
        {"</｜DSML｜ invoke>", kBlock, /*ends_call=*/true}}},
      {Text::kKey,
       {{R"(" string="true">)", kString}, {R"(" string="false">)", kJson}, {"\">", kTyped}}},
      value(Text::kString),
      value(Text::kJson),
      value(Text::kTyped),
  }};
  return grammar;
}

}  // namespace ringlet::text
