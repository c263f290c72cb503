#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {

// The markup to expect in one reply: where reasoning ends, and how tools are called. Null for a
// plain completion, which is all content.
struct ReplyMarkup;
using ReplySyntax = std::shared_ptr<const ReplyMarkup>;

// The most memory that it takes to read replies in a syntax, besides their text.
struct SyntaxBytes {
  int64_t shared = 0;      // The name and type of every tool's parameters.
  int64_t per_reader = 0;  // Tables to search for the markers of tags and calls.
};
SyntaxBytes BytesOfSyntax(const ReplySyntax& syntax);

struct ReplyOptions {
  std::vector<std::string> stop_strings;  // None is empty. They count only in the content.
  bool include_stop_string = false;
  bool skip_special_tokens = true;  // Those that are markup are read as such in any case.
  int64_t min_tokens = 0;           // The text of this many is not searched for stop strings.
};

// A stretch of a reply: valid UTF-8, and never empty.
struct ReplyPiece {
  enum class Kind {
    kReasoning,
    kContent,
    kCallName,  // Whole. It begins a tool call.
    // More of the last call's arguments, which join into a JSON object. If the call breaks off or
    // goes wrong they are left as they are, so that no client takes a part for the whole.
    kCallArguments,
  };

  Kind kind = Kind::kContent;
  std::string text;
};

// Reads one reply token by token, holding back only what may yet turn out to be markup, a stop
// string or part of a character. However the reply is cut into tokens, its pieces join to the same,
// except that a control token is no markup where several ordinary tokens spell it.
class ReplyReader {
 public:
  // `tokenizer` must outlive the reader.
  ReplyReader(const Tokenizer& tokenizer, ReplySyntax syntax, ReplyOptions options);
  ReplyReader(ReplyReader&&) noexcept;
  ~ReplyReader();

  // Each appends to `pieces`. After a stop string, Push adds nothing. Call Finish once, in any
  // case. `turn_ended` says that the model chose to stop, so that it has left nothing half said.
  void Push(int32_t token, std::vector<ReplyPiece>& pieces);
  void Finish(std::vector<ReplyPiece>& pieces, bool turn_ended = false);

  bool in_reasoning() const;
  // The stop string that has ended the reply.
  const std::optional<std::string>& stopped_by() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringlet::text
