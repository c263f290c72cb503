#pragma once

#include "coordinator/server/openai/request.h"

namespace ringlet::coordinator {

// Writes one element of a response's `choices`: once for each delta of a stream, or once for all of
// them joined.
class ChoiceWriter {
 public:
  // `echo` is the text that goes before the answer. The references must outlive the writer.
  ChoiceWriter(const text::Tokenizer& tokenizer, const ReplyStyle& style,
               const std::vector<int32_t>& prompt, std::string_view echo)
      : tokenizer_(tokenizer), style_(style), prompt_(prompt), echo_(echo) {}

  // Whether a stream has a reason to send it.
  bool IsNews(const Delta& delta) const;
  Json Write(const Delta& delta);
  // In vLLM's shape, from all of a choice's deltas joined.
  Json PromptLogprobs(const Delta& whole) const;

 private:
  std::string NameOf(int32_t token) const;
  Json Message(const Delta& delta);
  Json ChatLogprobs(const Delta& delta) const;
  Json CompletionLogprobs(const Delta& delta);

  const text::Tokenizer& tokenizer_;
  const ReplyStyle& style_;
  const std::vector<int32_t>& prompt_;
  std::string_view echo_;
  bool first_ = true;
  int calls_ = 0;
  int64_t characters_ = 0;
};

}  // namespace ringlet::coordinator
