// GLM-4.5 and later, with or without newlines between the elements:
//   <tool_call>f<arg_key>n</arg_key><arg_value>[1, 2]</arg_value></tool_call>
// Every tag is a control token, and so never part of a value.

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& GlmCalls() {
  using Text = CallGrammar::Text;
  enum { kContent, kName, kCall, kKey, kAfterKey, kValue };
  const CallGrammar::Exit key{"<arg_key>", kKey}, end{"</tool_call>", kContent, /*ends_call=*/true};
  static const CallGrammar grammar{
      {
          {Text::kContent, {{"<tool_call>", kName}}},
          {Text::kName, {{"\n", kCall}, key, end}},
          {Text::kSpace, {key, end}},
          {Text::kKey, {{"</arg_key>", kAfterKey}}},
          {Text::kSpace, {{"<arg_value>", kValue}}},
          {Text::kTyped,
           {{"</arg_value>", kCall},
            key,
            {'\n' + key.marker, kKey},
            end,
            {'\n' + end.marker, kContent, /*ends_call=*/true}}},
      },
      nullptr,
      {.before_name = "<tool_call>",
       .after_arguments = "</tool_call>",
       .tags = CallSpelling::Tags{"<arg_key>", "</arg_key><arg_value>", "</arg_key><arg_value>",
                                  "</arg_value>"}}};
  return grammar;
}

}  // namespace ringlet::text
