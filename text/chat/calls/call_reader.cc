#include "text/chat/calls/call_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "text/chat/attributes.h"
#include "text/chat/spaces.h"

namespace ringlet::text {
namespace {

using Kind = ReplyPiece::Kind;
using Proof = CallGrammar::Proof;
using Text = CallGrammar::Text;

constexpr size_t kMaxNameBytes = 256;

bool IsValue(Text text) {
  return text == Text::kString || text == Text::kJson || text == Text::kTyped;
}

bool IsControl(char byte) { return static_cast<unsigned char>(byte) < 0x20; }

bool FitsAttributes(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == ' ' ||
         byte == '=' || byte == '"';
}

// As it is written inside a JSON string.
std::string Escaped(char byte) {
  if (byte == '"' || byte == '\\') return {'\\', byte};
  if (byte == '\n') return "\\n";
  if (byte == '\t') return "\\t";
  if (IsControl(byte)) return fmt::format("\\u{:04x}", static_cast<int>(byte));
  return {byte};
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) quoted += Escaped(byte);
  return quoted + '"';
}

bool ExtendName(std::string& name, char byte) {
  if (name.size() == kMaxNameBytes || IsControl(byte) || byte == '"' || byte == '<') return false;
  name += byte;
  return true;
}

}  // namespace

CallReader::CallReader(const CallGrammar& grammar, const ParameterTypes& types, PieceBuffer& out,
                       Tagless tagless)
    : grammar_(grammar), types_(types), out_(out), tagless_(tagless) {
  for (const CallGrammar::State& state : grammar.states) {
    std::vector<std::string> markers;
    for (const CallGrammar::Exit& exit : state.exits) {
      if (state.text != Text::kObject) markers.push_back(exit.marker);
    }
    finders_.emplace_back(std::move(markers));
  }
}

void CallReader::Take(char byte) {
  if (lookahead_) return LookAhead(byte);
  if (std::exchange(takes_newline_, false) && byte == '\n') {
    unaccounted_ += byte;
    return;
  }
  const CallGrammar::State& state = grammar_.states[state_];
  MarkerFinder& finder = finders_[state_];
  std::string passed;
  const std::optional<size_t> found = finder.Take(byte, passed);
  const std::string_view unused = UseAll(passed);
  if (!unused.empty()) {
    GiveUp(std::string(unused) + (found ? finder.marker(*found) : finder.Flush()));
  } else if (found && IsValue(state.text) && state.exits[*found].proof != Proof::kNone) {
    lookahead_ = Lookahead{.exit = &state.exits[*found]};
  } else if (found && !Leave(state.exits[*found])) {
    GiveUp(finder.marker(*found));
  }
}

void CallReader::Finish(bool turn_ended) {
  if (lookahead_) EndLookahead(/*is_markup=*/false);
  const std::string held = finders_[state_].Flush();
  const bool may_end =
      std::ranges::any_of(grammar_.states[state_].exits, &CallGrammar::Exit::ends_call);
  // A sentence may end with a tool's tag and nothing more.
  const bool begun = call_.named && (!draft_ || call_.announced);
  if (turn_ended && may_end && held.empty() && begun && text() == Text::kSpace) EndCall();
  const std::string_view unused = UseAll(held);
  unaccounted_ += unused;
  const bool whole = turn_ended && after_call_ && !call_.named;
  if (!Trim(unaccounted_).empty() || (!in_call() && !after_call_) || (draft_ && !whole)) {
    GiveContent();
  }
  if (!draft_) return;
  for (const ReplyPiece& piece : draft_->pieces.Take()) out_.Add(piece.kind, piece.text);
}

void CallReader::LookAhead(char byte) {
  auto& [exit, text] = *lookahead_;
  const std::string& close = grammar_.states[exit->next].exits.front().marker;
  text += byte;
  if (text.ends_with(close)) {
    EndLookahead(Proves(exit->proof, text.substr(0, text.size() - close.size())));
  } else if (IsControl(byte) || byte == '<' || text.size() >= kMaxNameBytes + close.size()) {
    EndLookahead(/*is_markup=*/false);
  }
}

bool CallReader::Proves(Proof proof, const std::string& name) const {
  if (proof != Proof::kNewParameter) return types_.contains(name);
  const auto function = types_.find(call_.name);
  return function != types_.end() && function->second.contains(name) &&
         !call_.begun_keys.contains(name);
}

void CallReader::EndLookahead(bool is_markup) {
  const Lookahead ahead = *std::exchange(lookahead_, std::nullopt);
  if (is_markup) {
    Leave(*ahead.exit);
  } else {
    UseAll(ahead.exit->marker);
  }
  for (const char byte : ahead.text) Take(byte);
}

std::string_view CallReader::UseAll(std::string_view bytes) {
  while (!bytes.empty() && Use(bytes.front())) bytes.remove_prefix(1);
  return bytes;
}

bool CallReader::Use(char byte) {
  if (byte == kSeam && in_call()) {
    if (text() == Text::kSpace) return false;
    unaccounted_ += byte;
    return true;
  }
  switch (text()) {
    case Text::kContent:
      unaccounted_ += byte;
      after_call_ = after_call_ && IsSpace(byte);
      if (!after_call_ && byte != '\n') GiveContent();  // Newlines before a call are markup.
      return true;
    case Text::kSpace:
      if (!IsSpace(byte)) return false;
      break;
    case Text::kName:
      if (call_.named || !ExtendName(call_.name, byte)) return false;
      break;
    case Text::kAttributes:
      if (!FitsAttributes(byte)) return false;
      break;
    case Text::kKey:
      if (call_.has_object || !ExtendName(call_.key, byte)) return false;
      break;
    case Text::kString:
    case Text::kJson:
    case Text::kTyped:
      if (call_.value_types == kOnlyString) {
        unaccounted_ += byte;
        GiveArguments(Escaped(byte));
        return true;
      }
      call_.value += byte;
      break;
    case Text::kObject:
      return UseInObject(byte);
  }
  unaccounted_ += byte;
  return true;
}

bool CallReader::UseInObject(char byte) {
  JsonNesting& nesting = call_.nesting;
  if (!call_.value.empty()) return UseInQuotedObject(byte);
  if (nesting.depth == 0) {
    if (IsSpace(byte)) {
      unaccounted_ += byte;
      return true;
    }
    if (call_.has_object || call_.keys > 0) return false;
    if (byte == '"') return UseInQuotedObject(byte);
    if (byte != '{') return false;
    call_.has_object = true;
  }
  // A closing tag or fence, before the object has closed.
  if (!nesting.in_string && (byte == '<' || byte == '`')) return false;

  const bool needs_escape = nesting.in_string && !nesting.escaped && IsControl(byte);
  const std::string json = needs_escape ? Escaped(byte) : std::string{byte};
  unaccounted_ += byte;
  if (call_.named) {
    GiveArguments(json);
  } else {
    call_.early_arguments += json;
  }
  nesting.Take(byte);
  if (nesting.depth == 0) state_ = grammar_.states[state_].exits.front().next;
  return true;
}

// Models that have seen OpenAI's API write the object inside a string.
bool CallReader::UseInQuotedObject(char byte) {
  call_.value += byte;
  call_.nesting.Take(byte);
  if (!call_.nesting.in_string) {
    const std::optional<std::string> object = ObjectInString(std::exchange(call_.value, {}));
    if (!object) return false;
    call_.has_object = true;
    call_.early_arguments = *object;
    state_ = grammar_.states[state_].exits.front().next;
  }
  unaccounted_ += byte;
  return true;
}

bool CallReader::Leave(const CallGrammar::Exit& exit) {
  const Text left = text();
  if (exit.proof == Proof::kOfferedToolFirst && has_content_) {
    UseAll(exit.marker);
    return true;
  }
  if (left == Text::kContent) {
    call_.needs_offered_tool = exit.proof != Proof::kNone;
    if (exit.proof == Proof::kOfferedTool && tagless_ == Tagless::kHeld && !draft_) {
      draft_ = Draft{};
    }
  }
  if (grammar_.spelling.escapes_names && (left == Text::kName || left == Text::kKey)) {
    std::string& name = left == Text::kName ? call_.name : call_.key;
    name = UnescapeAttribute(name);
  }
  if (left == Text::kName) {
    call_.name = std::string(Trim(call_.name));
    if (call_.name.empty() || (call_.needs_offered_tool && !types_.contains(call_.name))) {
      return false;
    }
    call_.named = true;
  }
  if (exit.ends_call && !call_.named) return false;
  state_ = exit.next;
  if (exit.read_again) return UseAll(exit.marker).empty();
  unaccounted_ += exit.marker;
  takes_newline_ = exit.takes_newline;
  if (IsValue(left)) EndValue();
  if (IsValue(text())) BeginValue(text());
  if (exit.ends_call) EndCall();
  if (text() == Text::kContent) {
    if (!after_call_) GiveContent();  // A block without a call.
    Account();
  }
  return true;
}

void CallReader::GiveContent() {
  if (draft_) unaccounted_.insert(0, draft_->text);
  draft_.reset();
  has_content_ = has_content_ || !Trim(unaccounted_).empty();
  out_.Add(Kind::kContent, std::exchange(unaccounted_, {}));
}

void CallReader::BeginValue(Text kind) {
  call_.begun_keys.insert(call_.key);
  call_.value_types = kind == Text::kJson ? kAnyValue : kOnlyString;
  const auto function = types_.find(call_.name);
  if (kind == Text::kTyped && function != types_.end()) {
    const auto parameter = function->second.find(call_.key);
    if (parameter != function->second.end()) call_.value_types = parameter->second;
  }
  if (call_.value_types != kOnlyString) return;
  GiveKey();
  GiveArguments("\"");
}

void CallReader::EndValue() {
  if (call_.value_types == kOnlyString) {
    GiveArguments("\"");
    return;
  }
  const std::string value = std::exchange(call_.value, {});
  const std::optional<std::string> json = AsJsonValue(value, call_.value_types);
  GiveKey();
  GiveArguments(json ? *json : Quoted(value));
}

void CallReader::EndCall() {
  if (call_.has_object) {
    GiveArguments(call_.early_arguments);
  } else {
    GiveArguments(call_.keys == 0 ? "{}" : "}");
  }
  call_ = {};
  after_call_ = true;
}

void CallReader::GiveKey() {
  GiveArguments(call_.keys++ == 0 ? "{" : ", ");
  GiveArguments(Quoted(std::exchange(call_.key, {})) + ": ");
}

void CallReader::GiveArguments(std::string_view json) {
  PieceBuffer& pieces = draft_ ? draft_->pieces : out_;
  // The name waits for this, so that most malformed calls are never announced.
  if (!std::exchange(call_.announced, true)) pieces.Add(Kind::kCallName, call_.name);
  pieces.Add(Kind::kCallArguments, json);
  Account();
}

void CallReader::Account() {
  if (draft_) draft_->text += unaccounted_;
  unaccounted_.clear();
}

void CallReader::GiveUp(const std::string& unused) {
  GiveContent();
  call_ = {};
  after_call_ = false;
  state_ = 0;
  for (const char byte : unused) Take(byte);
}

}  // namespace ringlet::text
