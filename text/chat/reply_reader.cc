#include "text/chat/reply_reader.h"

#include <string_view>
#include <utility>

#include "text/chat/calls/call_reader.h"
#include "text/chat/marker_finder.h"
#include "text/chat/piece_buffer.h"
#include "text/chat/reply_markup.h"
#include "text/chat/spaces.h"
#include "text/tokenizer/text_stream.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

using Kind = ReplyPiece::Kind;
using Reasoning = ReplyMarkup::Reasoning;

// Others cannot occur as whole characters, and would cut one in two.
std::vector<std::string> OnlyUtf8(std::vector<std::string> texts) {
  std::erase_if(texts, [](const std::string& text) { return ValidUtf8Prefix(text) < text.size(); });
  return texts;
}

std::vector<std::string> ReasoningEnds(bool padded) {
  std::vector<std::string> ends = {std::string(kThinkClose)};
  if (padded) ends.push_back('\n' + ends.front());
  return ends;
}

}  // namespace

// Each byte passes through the reasoning, then the stop strings, then the calls.
struct ReplyReader::State {
  State(const Tokenizer& tokenizer, ReplySyntax syntax, ReplyOptions options)
      : tokenizer(tokenizer),
        markup(syntax ? std::move(syntax) : std::make_shared<const ReplyMarkup>()),
        include_stop_string(options.include_stop_string),
        skip_special_tokens(options.skip_special_tokens),
        stream(tokenizer),
        reasoning(markup->reasoning),
        skip_newlines(markup->padded && reasoning == Reasoning::kOpen),
        reasoning_ends(ReasoningEnds(markup->padded)),
        stops(OnlyUtf8(std::move(options.stop_strings))),
        unsearched_tokens(options.min_tokens) {
    if (markup->calls != nullptr && markup->read_calls) {
      calls.emplace(*markup->calls, markup->parameter_types, out);
    }
  }

  bool IsMarkup(std::string_view token) const {
    return (reasoning == Reasoning::kMayOpen && token == kThinkOpen) ||
           (reasoning == Reasoning::kOpen && token == kThinkClose) ||
           (markup->calls != nullptr && markup->calls->Uses(token));
  }

  void Take(std::string_view text) {
    for (const char byte : text) {
      if (skip_newlines && byte == '\n') continue;
      skip_newlines = false;
      switch (reasoning) {
        case Reasoning::kMayOpen:
          TakeOpening(byte);
          break;
        case Reasoning::kOpen:
          TakeReasoning(byte);
          break;
        case Reasoning::kNone:
          TakeAnswer(byte);
          break;
      }
    }
  }

  void TakeOpening(char byte) {
    opening += byte;
    if (tag_bytes == 0 && IsSpace(byte)) return;
    if (byte != kThinkOpen[tag_bytes]) {
      ForgoReasoning();
    } else if (++tag_bytes == kThinkOpen.size()) {
      reasoning = Reasoning::kOpen;
      skip_newlines = markup->padded;
    }
  }

  void ForgoReasoning() {
    reasoning = Reasoning::kNone;
    for (const char byte : opening) TakeAnswer(byte);
  }

  void TakeReasoning(char byte) {
    std::string passed;
    if (reasoning_ends.Take(byte, passed)) {
      reasoning = Reasoning::kNone;
      skip_newlines = markup->padded;
    }
    out.Add(Kind::kReasoning, passed);
  }

  void TakeAnswer(char byte) {
    if (stopped_by) return;
    if (unsearched_tokens > 0) return Keep({&byte, 1});
    std::string passed;
    if (const std::optional<size_t> stop = stops.Take(byte, passed)) {
      stopped_by = stops.marker(*stop);
      if (include_stop_string) passed += *stopped_by;
    }
    Keep(passed);
  }

  void Keep(std::string_view answer) {
    if (calls) {
      for (const char byte : answer) calls->Take(byte);
    } else {
      out.Add(Kind::kContent, answer);
    }
  }

  void Finish() {
    Take(stream.Finish());
    if (reasoning == Reasoning::kMayOpen) ForgoReasoning();
    out.Add(Kind::kReasoning, reasoning_ends.Flush());
    Keep(stops.Flush());
    if (calls) calls->Finish();
  }

  const Tokenizer& tokenizer;
  const ReplySyntax markup;
  const bool include_stop_string;
  const bool skip_special_tokens;
  TextStream stream;

  Reasoning reasoning;  // kNone once it is over.
  bool skip_newlines;
  std::string opening;   // White space, then the start of <think>.
  size_t tag_bytes = 0;  // Of that tag.
  MarkerFinder reasoning_ends;

  MarkerFinder stops;
  int64_t unsearched_tokens;
  std::optional<std::string> stopped_by;

  PieceBuffer out;
  std::optional<CallReader> calls;
};

ReplyReader::ReplyReader(const Tokenizer& tokenizer, ReplySyntax syntax, ReplyOptions options)
    : state_(std::make_unique<State>(tokenizer, std::move(syntax), std::move(options))) {}

ReplyReader::ReplyReader(ReplyReader&&) noexcept = default;
ReplyReader::~ReplyReader() = default;

void ReplyReader::Push(int32_t token, std::vector<ReplyPiece>& pieces) {
  State& state = *state_;
  const bool skip = state.skip_special_tokens && state.tokenizer.IsSpecial(token) &&
                    !state.IsMarkup(state.tokenizer.TokenBytes(token));
  state.Take(state.stream.Push(token, skip));
  if (state.unsearched_tokens > 0) --state.unsearched_tokens;
  state.out.MoveTo(pieces);
}

void ReplyReader::Finish(std::vector<ReplyPiece>& pieces) {
  state_->Finish();
  state_->out.MoveTo(pieces);
}

const std::optional<std::string>& ReplyReader::stopped_by() const { return state_->stopped_by; }

}  // namespace ringlet::text
