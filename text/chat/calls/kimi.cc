// Kimi K3, with no white space between the tags:
//   <|open|>tools<|sep|>
//   <|open|>call tool="f" index="1"<|sep|>
//   <|open|>argument key="n" type="array"<|sep|>[1, 2]<|close|>argument<|sep|>
//   <|close|>call<|sep|>
//   <|close|>tools<|sep|>
// In place of its arguments a call may have one element `json`. Every tag has control tokens, and
// so is never part of a value.

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& KimiCalls() {
  using Text = CallGrammar::Text;
  using Exit = CallGrammar::Exit;
  enum {
    kContent,
    kBlock,
    kName,
    kIndex,
    kCall,
    kKey,
    kType,
    kString,
    kJson,
    kTyped,
    kJsonTag,
    kObject
  };
  const std::string open = "<|open|>tools<|sep|>", close = "<|close|>tools<|sep|>";
  const std::string before_name = "<|open|>call tool=\"", before_key = "<|open|>argument key=\"";
  const Exit key{before_key, kKey}, end{"<|close|>call<|sep|>", kBlock, /*ends_call=*/true};
  const Exit next{before_name, kName, /*ends_call=*/true},
      last{close, kContent, /*ends_call=*/true};
  const Exit value_end{"<|close|>argument<|sep|>", kCall};
  static const CallGrammar grammar{
      {
          {Text::kContent, {{open, kBlock}, {before_name, kName}}},
          {Text::kSpace, {{before_name, kName}, {close, kContent}}},
          {Text::kName, {{"\"", kIndex}}},
          {Text::kAttributes, {{"<|sep|>", kCall}}},
          {Text::kSpace,
           {key, end, next, last, {"<|open|>json", kJsonTag}, {"<|close|>json<|sep|>", kCall}}},
          {Text::kKey, {{"\" type=\"", kType}, {"\"<|sep|>", kTyped}}},
          {Text::kAttributes, {{"string\"<|sep|>", kString}, {"<|sep|>", kJson}}},
          {Text::kString, {value_end, key, end, next, last}},
          {Text::kJson, {value_end, key, end, next, last}},
          {Text::kTyped, {value_end, key, end, next, last}},
          {Text::kAttributes, {{"<|sep|>", kObject}}},
          {Text::kObject, {{"", kCall}}},
      },
      nullptr,
      {.open = open,
       .close = close,
       .before_name = before_name,
       .after_name = "\" index=\"",
       .after_arguments = end.marker,
       .tags = CallSpelling::Tags{before_key, "\" type=\"string\"<|sep|>", "\" type=\"",
                                  value_end.marker, "\"<|sep|>"},
       .after_number = "\"<|sep|>",
       .escapes_names = true}};
  return grammar;
}

}  // namespace ringlet::text
