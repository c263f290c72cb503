#pragma once

#include "coordinator/server/frontend/job.h"

namespace ringlet::coordinator {

// Turns one request's tokens into a reply, and says where that ends.
class Choice {
 public:
  // `tokenizer` must outlive the choice.
  Choice(const text::Tokenizer& tokenizer, text::ReplySyntax syntax, const Job& job);

  // Tokens past the reply's end are dropped. Call it no more once a delta has an ending.
  Delta Read(const Progress& progress);

 private:
  // Whether the pieces went on to a call too many, which it has then cut off.
  bool CountCalls(std::vector<text::ReplyPiece>& pieces);

  text::ReplyReader reader_;
  std::vector<int32_t> named_stop_tokens_;
  bool include_stop_;
  bool single_tool_call_;
  int calls_ = 0;
  size_t counted_pieces_ = 0;  // Of the delta being made.
};

}  // namespace ringlet::coordinator
