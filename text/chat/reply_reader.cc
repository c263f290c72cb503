#include "text/chat/reply_reader.h"

#include <set>
#include <string_view>
#include <utility>

#include "text/chat/frame_reader.h"
#include "text/chat/reasoning_reader.h"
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

std::vector<std::string> ControlTokensOf(const ReplyMarkup& markup, const Tokenizer& tokenizer) {
  std::set<std::string> tokens;
  const auto add = [&](std::string_view marker) {
    for (const int32_t id : tokenizer.ControlTokensIn(marker)) {
      tokens.emplace(tokenizer.TokenBytes(id));
    }
  };
  if (markup.reasoning != Reasoning::kNone) {
    add(markup.tags->think_open);
    add(markup.tags->think_close);
  }
  for (const std::string& marker : FrameReader::MarkersOf(*markup.tags)) add(marker);
  if (markup.reads_calls()) {
    for (const CallGrammar::State& state : markup.calls->states) {
      for (const CallGrammar::Exit& exit : state.exits) add(exit.marker);
    }
  }
  return {tokens.begin(), tokens.end()};
}

}  // namespace

SyntaxBytes BytesOfSyntax(const ReplySyntax& syntax) {
  SyntaxBytes bytes;
  if (!syntax) return bytes;
  const auto search_bytes = [](const std::string& marker) { return 160 + 9 * std::ssize(marker); };
  for (const std::string& marker : FrameReader::MarkersOf(*syntax->tags)) {
    bytes.per_reader += search_bytes(marker);
  }
  if (!syntax->reads_calls()) return bytes;
  for (const auto& [name, parameters] : syntax->tools) {
    bytes.shared += 192 + std::ssize(name);
    for (const auto& parameter : parameters) bytes.shared += 128 + std::ssize(parameter.first);
  }
  constexpr int64_t kCallReaders = 2;  // The reasoning has its own.
  for (const CallGrammar::State& state : syntax->calls->states) {
    for (const CallGrammar::Exit& exit : state.exits) {
      bytes.per_reader += kCallReaders * search_bytes(exit.marker);
    }
  }
  return bytes;
}

// Each byte passes through the frame, the reasoning, the calls, and then, if it is content, the
// stop strings.
struct ReplyReader::State {
  State(const Tokenizer& tokenizer, ReplySyntax syntax, ReplyOptions options)
      : tokenizer(tokenizer),
        markup(syntax ? std::move(syntax) : std::make_shared<const ReplyMarkup>()),
        include_stop_string(options.include_stop_string),
        skip_special_tokens(options.skip_special_tokens),
        stream(tokenizer),
        control_tokens(ControlTokensOf(*markup, tokenizer)),
        reasoning(*markup, parsed),
        frame(*markup->tags, reasoning),
        stops(OnlyUtf8(std::move(options.stop_strings))),
        unsearched_tokens(options.min_tokens) {
    if (markup->reads_calls()) calls.emplace(*markup->calls, markup->tools, parsed);
  }

  bool Skips(int32_t id) const {
    if (!skip_special_tokens || !tokenizer.IsControl(id)) return false;
    const std::string_view token = tokenizer.TokenBytes(id);
    const ReplyTags& tags = *markup->tags;
    const auto is_in = [&](std::string_view tag) { return tag.find(token) != tag.npos; };
    if (is_in(tags.answer_open) || is_in(tags.answer_close)) return false;
    if (token == tags.think_open && reasoning.state() == Reasoning::kMayOpen) return false;
    if (token == tags.think_close && reasoning.state() == Reasoning::kOpen) return false;
    if (token == tags.think_close && markup->skip_stray_close) return !calls || !calls->in_call();
    return tokenizer.IsSpecial(id) && (markup->calls == nullptr || !markup->calls->Uses(token));
  }

  // The text of one token.
  void Take(std::string_view text) {
    std::string answer, ignored;
    for (size_t i = 0; i < text.size(); ++i) {
      const std::optional<size_t> found = control_tokens.Take(text[i], ignored);
      if (found && control_tokens.marker(*found).size() > i + 1) frame.Take(kSeam, answer);
      frame.Take(text[i], answer);
    }
    TakeAnswer(answer);
  }

  void TakeAnswer(std::string_view answer) {
    if (!calls) return parsed.Add(Kind::kContent, answer);
    for (const char byte : answer) calls->Take(byte);
  }

  void FindStops() {
    for (ReplyPiece& piece : parsed.Take()) {
      if (stopped_by) return;
      std::erase(piece.text, kSeam);
      if (piece.kind == Kind::kContent && unsearched_tokens == 0) {
        FindStopIn(piece.text);
      } else {
        out.Add(Kind::kContent, stops.Flush());
        out.Add(piece.kind, piece.text);
      }
    }
  }

  void FindStopIn(std::string_view content) {
    std::string passed;
    for (const char byte : content) {
      const std::optional<size_t> stop = stops.Take(byte, passed);
      if (!stop) continue;
      stopped_by = stops.marker(*stop);
      if (include_stop_string) passed += *stopped_by;
      break;
    }
    out.Add(Kind::kContent, passed);
  }

  void Finish(bool turn_ended) {
    Take(stream.Finish());
    std::string answer;
    frame.Finish(tokenizer, answer);
    reasoning.Finish(turn_ended, answer);
    TakeAnswer(answer);
    if (calls) calls->Finish(turn_ended);
    FindStops();
    out.Add(Kind::kContent, stops.Flush());
  }

  void MoveTo(std::vector<ReplyPiece>& pieces) {
    for (ReplyPiece& piece : out.Take()) pieces.push_back(std::move(piece));
  }

  const Tokenizer& tokenizer;
  const ReplySyntax markup;
  const bool include_stop_string;
  const bool skip_special_tokens;
  TextStream stream;
  MarkerFinder control_tokens;  // Those in the markup, to see where one is only spelled out.

  PieceBuffer parsed;
  ReasoningReader reasoning;
  FrameReader frame;
  std::optional<CallReader> calls;

  MarkerFinder stops;
  int64_t unsearched_tokens;
  std::optional<std::string> stopped_by;
  PieceBuffer out;
};

ReplyReader::ReplyReader(const Tokenizer& tokenizer, ReplySyntax syntax, ReplyOptions options)
    : state_(std::make_unique<State>(tokenizer, std::move(syntax), std::move(options))) {}

ReplyReader::ReplyReader(ReplyReader&&) noexcept = default;
ReplyReader::~ReplyReader() = default;

void ReplyReader::Push(int32_t token, std::vector<ReplyPiece>& pieces) {
  State& state = *state_;
  if (!state.Skips(token)) state.Take(state.stream.Push(token, /*skip_special=*/false));
  state.FindStops();
  if (state.unsearched_tokens > 0) --state.unsearched_tokens;
  state.MoveTo(pieces);
}

void ReplyReader::Finish(std::vector<ReplyPiece>& pieces, bool turn_ended) {
  state_->Finish(turn_ended);
  state_->MoveTo(pieces);
}

bool ReplyReader::in_reasoning() const { return state_->reasoning.state() == Reasoning::kOpen; }

const std::optional<std::string>& ReplyReader::stopped_by() const { return state_->stopped_by; }

}  // namespace ringlet::text
