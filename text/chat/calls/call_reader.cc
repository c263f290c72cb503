#include "text/chat/calls/call_reader.h"

#include <optional>
#include <utility>

#include <fmt/core.h>

#include "text/chat/spaces.h"

namespace ringlet::text {
namespace {

using Kind = ReplyPiece::Kind;
using Text = CallGrammar::Text;

constexpr size_t kMaxNameBytes = 256;

bool IsControl(char byte) { return static_cast<unsigned char>(byte) < 0x20; }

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

CallReader::CallReader(const CallGrammar& grammar, const ParameterTypes& types, PieceBuffer& out)
    : grammar_(grammar), types_(types), out_(out) {
  for (const CallGrammar::State& state : grammar.states) {
    std::vector<std::string> markers;
    for (const CallGrammar::Exit& exit : state.exits) {
      if (state.text != Text::kObject) markers.push_back(exit.marker);
    }
    finders_.emplace_back(std::move(markers));
  }
}

void CallReader::Take(char byte) {
  const CallGrammar::State& state = grammar_.states[state_];
  MarkerFinder& finder = finders_[state_];
  std::string passed;
  const std::optional<size_t> found = finder.Take(byte, passed);
  const std::string_view unused = UseAll(passed);
  if (!unused.empty()) {
    GiveUp(std::string(unused) + (found ? finder.marker(*found) : finder.Flush()));
  } else if (found && !Leave(state.exits[*found])) {
    GiveUp(finder.marker(*found));
  }
}

void CallReader::Finish() {
  const std::string held = finders_[state_].Flush();
  const std::string_view unused = UseAll(held);
  unaccounted_ += unused;
  if (!Trim(unaccounted_).empty()) out_.Add(Kind::kContent, unaccounted_);
}

std::string_view CallReader::UseAll(std::string_view bytes) {
  while (!bytes.empty() && Use(bytes.front())) bytes.remove_prefix(1);
  return bytes;
}

bool CallReader::Use(char byte) {
  switch (text()) {
    case Text::kContent:
      unaccounted_ += byte;
      after_call_ = after_call_ && IsSpace(byte);
      if (!after_call_) out_.Add(Kind::kContent, std::exchange(unaccounted_, {}));
      return true;
    case Text::kSpace:
      if (!IsSpace(byte)) return false;
      break;
    case Text::kName:
      if (call_.named || !ExtendName(call_.name, byte)) return false;
      break;
    case Text::kKey:
      if (!ExtendName(call_.key, byte)) return false;
      break;
    case Text::kString:
    case Text::kJson:
    case Text::kTyped:
      if (call_.value_types == kOnlyString) {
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
  if (nesting.depth == 0) {
    if (IsSpace(byte)) {
      unaccounted_ += byte;
      return true;
    }
    if (byte != '{' || call_.has_object) return false;
    call_.has_object = true;
  }
  // A closing tag or fence, before the object has closed.
  if (!nesting.in_string && (byte == '<' || byte == '`')) return false;

  const bool needs_escape = nesting.in_string && !nesting.escaped && IsControl(byte);
  const std::string json = needs_escape ? Escaped(byte) : std::string{byte};
  if (call_.named) {
    GiveArguments(json);
  } else {
    call_.early_arguments += json;
    unaccounted_ += byte;
  }
  nesting.Take(byte);
  if (nesting.depth == 0) state_ = grammar_.states[state_].exits.front().next;
  return true;
}

bool CallReader::Leave(const CallGrammar::Exit& exit) {
  if (exit.ends_call && !call_.named) return false;
  const Text left = text();
  if (left == Text::kName) {
    call_.name = std::string(Trim(call_.name));
    if (call_.name.empty()) return false;
    call_.named = true;
  }
  unaccounted_ += exit.marker;
  state_ = exit.next;
  if (left == Text::kKey) BeginValue(text());
  if (left == Text::kString || left == Text::kJson || left == Text::kTyped) EndValue();
  if (exit.ends_call) EndCall();
  if (text() == Text::kContent) {
    if (!after_call_) out_.Add(Kind::kContent, unaccounted_);  // A block without a call.
    unaccounted_.clear();
  }
  return true;
}

void CallReader::BeginValue(Text kind) {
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
  // The name waits for this, so that most malformed calls are never announced.
  if (!std::exchange(call_.announced, true)) out_.Add(Kind::kCallName, call_.name);
  out_.Add(Kind::kCallArguments, json);
  unaccounted_.clear();
}

void CallReader::GiveUp(const std::string& unused) {
  out_.Add(Kind::kContent, std::exchange(unaccounted_, {}));
  call_ = {};
  after_call_ = false;
  state_ = 0;
  for (const char byte : unused) Take(byte);
}

}  // namespace ringlet::text
