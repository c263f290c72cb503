#include "text/chat/reasoning_reader.h"

#include <utility>

#include "text/chat/spaces.h"

namespace ringlet::text {
namespace {

using Kind = ReplyPiece::Kind;
using Reasoning = ReplyMarkup::Reasoning;

}  // namespace

ReasoningReader::ReasoningReader(const ReplyMarkup& markup, PieceBuffer& out)
    : markup_(markup),
      out_(out),
      state_(markup.reasoning),
      skip_newlines_(markup.follows_tag),
      end_({std::string(markup.tags->think_close)}) {}

void ReasoningReader::Take(char byte, std::string& answer) {
  if (skip_newlines_ && byte == '\n') return;
  skip_newlines_ = false;
  switch (state_) {
    case Reasoning::kMayOpen:
      return TakeOpening(byte, answer);
    case Reasoning::kOpen:
      return TakeInside(byte);
    case Reasoning::kNone:
      if (std::exchange(holds_call_, false)) ReleaseBeforeTag();
      answer += byte;
      return;
  }
}

void ReasoningReader::Close(std::string& answer) {
  if (state_ == Reasoning::kMayOpen) answer += std::exchange(held_, {});
  for (const char byte : end_.Flush()) Hold(byte);
  state_ = Reasoning::kNone;
  if (holds_call_) return;
  Release(held_.size());
  draft_reader_.reset();
}

void ReasoningReader::Finish(bool turn_ended, std::string& answer) {
  for (const char byte : end_.Flush()) Hold(byte);
  if (draft_reader_ && turn_ended) {
    draft_reader_->Finish(turn_ended);
    ReviewDraft();
  }
  if (state_ == Reasoning::kMayOpen || (holds_call_ && turn_ended)) {
    answer += std::exchange(held_, {});
  }
  Release(held_.size());
}

void ReasoningReader::TakeOpening(char byte, std::string& answer) {
  held_ += byte;
  if (tag_bytes_ == 0 && IsSpace(byte)) return;
  if (byte != markup_.tags->think_open[tag_bytes_]) {
    state_ = Reasoning::kNone;
    answer += std::exchange(held_, {});
  } else if (++tag_bytes_ == markup_.tags->think_open.size()) {
    state_ = Reasoning::kOpen;
    skip_newlines_ = true;
    held_.clear();
  }
}

void ReasoningReader::TakeInside(char byte) {
  std::string passed;
  const bool closed = end_.Take(byte, passed).has_value();
  for (const char each : passed) Hold(each);
  if (!closed) return;
  state_ = Reasoning::kNone;
  skip_newlines_ = true;
  if (holds_call_) return;
  ReleaseBeforeTag();
  draft_reader_.reset();
}

void ReasoningReader::Hold(char byte) {
  held_ += byte;
  if (!markup_.reads_calls()) {
    if (byte != '\n') Release(held_.size());
    return;
  }
  if (!draft_reader_) {
    draft_reader_.emplace(*markup_.calls, markup_.tools, draft_, CallReader::Tagless::kGiven);
  }
  draft_reader_->Take(byte);
  ReviewDraft();
}

// Until there is a call, a CallReader's content is its input, byte for byte.
void ReasoningReader::ReviewDraft() {
  for (const ReplyPiece& piece : draft_.Take()) {
    if (piece.kind != Kind::kContent) {
      holds_call_ = true;
    } else if (!holds_call_) {
      Release(piece.text.size());
    } else {
      holds_call_ = false;
      draft_reader_.reset();
      return Release(held_.size());
    }
  }
}

void ReasoningReader::Release(size_t count) {
  out_.Add(Kind::kReasoning, std::string_view(held_).substr(0, count));
  held_.erase(0, count);
}

void ReasoningReader::ReleaseBeforeTag() {
  Release(TrimEnd(held_, "\n").size());
  held_.clear();
}

}  // namespace ringlet::text
