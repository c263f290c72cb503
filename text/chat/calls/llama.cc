// Llama 3.1 to 3.3 answer with nothing but the call, at times after <|python_tag|>:
//   {"name": "f", "parameters": {"n": [1, 2]}}
// Several are joined by semicolons. A system prompt may also ask for
//   <function=f>{"n": [1, 2]}</function>

#include "text/chat/calls/grammar.h"

namespace ringlet::text {

const CallGrammar& LlamaCalls() {
  using Text = CallGrammar::Text;
  using Proof = CallGrammar::Proof;
  enum { kContent, kList, kName, kArguments, kClose, kCall };
  static const CallGrammar grammar = [] {
    CallGrammar made{{
        {Text::kContent,
         {{"<|python_tag|>", kList},
          {.marker = "{", .next = kCall, .proof = Proof::kOfferedToolFirst},
          {.marker = "<function=", .next = kName, .proof = Proof::kOfferedTool}}},
        {Text::kSpace, {{"{", kCall}, {";", kList}}},
        {Text::kName, {{">", kArguments}}},
        {Text::kObject, {{"", kClose}}},
        {Text::kSpace, {{"</function>", kContent, /*ends_call=*/true}}},
    }};
    made.AddJsonCall({{"}", kList}});
    made.spelling = {"", "; ", "", R"({"name": ")", R"(", "parameters": )", "}"};
    return made;
  }();
  return grammar;
}

}  // namespace ringlet::text
