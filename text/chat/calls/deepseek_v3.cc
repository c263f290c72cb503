// Between <｜tool▁calls▁begin｜> and <｜tool▁calls▁end｜>, DeepSeek-V3 and R1 write
//   <｜tool▁call▁begin｜>function<｜tool▁sep｜>f
//   ```json
//   {"n": [1, 2]}
//   ```<｜tool▁call▁end｜>
// and V3.1 writes
//   <｜tool▁call▁begin｜>f<｜tool▁sep｜>{"n": [1, 2]}<｜tool▁call▁end｜>

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& DeepseekV3Calls() {
  using Text = CallGrammar::Text;
  enum { kContent, kBlock, kType, kName, kFence, kArguments, kClose };
  static const CallGrammar grammar{
      {
          {Text::kContent, {{"<｜tool▁calls▁begin｜>", kBlock}}},
          {Text::kSpace, {{"<｜tool▁call▁begin｜>", kType}, {"<｜tool▁calls▁end｜>", kContent}}},
          {Text::kSpace, {{"function<｜tool▁sep｜>", kName}}},
          {Text::kName, {{"\n", kFence}}},
          {Text::kSpace, {{"```json", kArguments}}},
          {Text::kObject, {{"", kClose}}},
          {Text::kSpace, {{"```", kClose}, {"<｜tool▁call▁end｜>", kBlock, /*ends_call=*/true}}},
      },
      nullptr,
      {"<｜tool▁calls▁begin｜>", "\n", "<｜tool▁calls▁end｜>",
       "<｜tool▁call▁begin｜>function<｜tool▁sep｜>", "\n```json\n", "\n```<｜tool▁call▁end｜>"}};
  return grammar;
}

const CallGrammar& DeepseekV31Calls() {
  using Text = CallGrammar::Text;
  enum { kContent, kBlock, kName, kArguments, kClose };
  static const CallGrammar grammar{
      {
          {Text::kContent, {{"<｜tool▁calls▁begin｜>", kBlock}}},
          {Text::kSpace, {{"<｜tool▁call▁begin｜>", kName}, {"<｜tool▁calls▁end｜>", kContent}}},
          {Text::kName, {{"<｜tool▁sep｜>", kArguments}}},
          {Text::kObject, {{"", kClose}}},
          {Text::kSpace, {{"<｜tool▁call▁end｜>", kBlock, /*ends_call=*/true}}},
      },
      nullptr,
      {"<｜tool▁calls▁begin｜>", "", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>",
       "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"}};
  return grammar;
}

}  // namespace ringlet::text
