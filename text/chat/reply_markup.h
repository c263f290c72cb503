#pragma once

#include "text/chat/calls/grammar.h"
#include "text/chat/calls/value_types.h"
#include "text/chat/reply_tags.h"

namespace ringlet::text {

// Newlines before a call belong to the markup.
struct ReplyMarkup {
  enum class Reasoning {
    kNone,
    kMayOpen,  // If the reply begins with the tag that opens it.
    kOpen,     // The prompt has opened it.
  };

  Reasoning reasoning = Reasoning::kNone;
  bool follows_tag = false;       // The prompt ends with one of those tags, and not amid a text.
  bool amid_answer = false;       // The prompt ends with the start of the reply's content.
  bool skip_stray_close = false;  // A </think> token in the content means nothing.
  const CallGrammar* calls = nullptr;
  ParameterTypes tools;  // With none, calls stay in the content, special tokens and all.
  const ReplyTags* tags = &kThinkTags;

  bool reads_calls() const { return calls != nullptr && !tools.empty(); }
};

}  // namespace ringlet::text
