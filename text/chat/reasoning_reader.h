#pragma once

#include <optional>
#include <string>

#include "text/chat/calls/call_reader.h"
#include "text/chat/reply_markup.h"

namespace ringlet::text {

// Takes the reasoning off the front of a reply, byte by byte, and passes the answer on.
//
// Models sometimes call a tool from inside their reasoning. So a call there is held back: if the
// turn ends with it, it is the answer, and if more text follows, it was only a draft.
class ReasoningReader {
 public:
  // The arguments must outlive the reader.
  ReasoningReader(const ReplyMarkup& markup, PieceBuffer& out);
  ReasoningReader(const ReasoningReader&) = delete;
  ReasoningReader& operator=(const ReasoningReader&) = delete;

  // These append to `answer` what belongs to it.
  void Take(char byte, std::string& answer);
  void Close(std::string& answer);  // For a tag that the caller has taken out.
  void Finish(bool turn_ended, std::string& answer);

  ReplyMarkup::Reasoning state() const { return state_; }  // kNone once it is over.

 private:
  void TakeOpening(char byte, std::string& answer);
  void TakeInside(char byte);
  void Hold(char byte);
  void ReviewDraft();
  // Gives out so many of the held bytes as reasoning.
  void Release(size_t count);
  void ReleaseBeforeTag();

  const ReplyMarkup& markup_;
  PieceBuffer& out_;
  ReplyMarkup::Reasoning state_;
  bool skip_newlines_;
  size_t tag_bytes_ = 0;  // Of the opening tag, at the end of `held_`.
  MarkerFinder end_;
  std::string held_;  // The start of that tag, newlines that a tag may follow, or a call.

  PieceBuffer draft_;
  std::optional<CallReader> draft_reader_;
  bool holds_call_ = false;
};

}  // namespace ringlet::text
