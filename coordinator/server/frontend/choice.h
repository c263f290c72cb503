#pragma once

#include "coordinator/server/frontend/job.h"

namespace ringlet::coordinator {

// Detokenises one request's tokens into text, reasoning and tool calls, and finds its stop strings.
class Choice {
 public:
  // `tokenizer` must outlive the choice.
  Choice(const text::Tokenizer& tokenizer, text::ReplySyntax syntax, const Job& job);

  // Tokens past the reply's end are dropped. Call it no more once a delta has an ending.
  Delta Read(const Progress& progress);

 private:
  // Cuts off a second tool call if only one is allowed, and returns whether it did.
  bool CountCalls(std::vector<text::ReplyPiece>& pieces);

  text::ReplyReader reader_;
  std::vector<int32_t> named_stop_tokens_;
  bool include_stop_;
  bool single_tool_call_;
  int calls_ = 0;
  size_t counted_pieces_ = 0;  // Of the delta being made.
};

}  // namespace ringlet::coordinator
