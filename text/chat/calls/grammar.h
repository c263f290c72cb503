#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "text/tokenizer/marked_text.h"

namespace ringlet::text {

// The one way in which a model is made to write calls, when they are constrained.
struct CallSpelling {
  // Each argument is `open`, its name, one of the next two, its value, and `close`.
  struct Tags {
    std::string open, before_string, before_json, close;
    std::string after_type;  // If not empty, the JSON type's name and this follow `before_json`.
  };

  std::string open, separator, close;  // Round all calls, and between two.
  std::string before_name, after_name, after_arguments;
  std::optional<Tags> tags;    // Without, the arguments are a JSON object.
  std::string after_number;    // If not empty, the call's number and this follow `after_name`.
  bool escapes_names = false;  // Those of functions and arguments, as attributes.h does.
};

// How a family writes tool calls: stretches of text, each ended by one of a few markers.
struct CallGrammar {
  enum class Text {
    kContent,
    kSpace,       // Anything but white space is malformed.
    kName,        // The function's.
    kAttributes,  // The rest of a tag, such as index="1", which is not needed.
    kKey,         // An argument's name.
    kString,      // An argument's value, without quotes or escapes.
    kJson,        // The same as JSON.
    kTyped,       // Either of those, as the tool's schema says.
    kObject,      // All arguments as JSON. It ends by itself, so its one exit has no marker.
  };

  // What an exit from content or from a value needs, if its marker could as well be ordinary text.
  enum class Proof {
    kNone,
    kOfferedTool,  // The name that follows. From content, the turn must also end with the call.
    kOfferedToolFirst,  // The name that follows, and no content before it.
    kNewParameter,      // The key that follows is in the tool's schema, and not yet in the call.
  };

  struct Exit {
    std::string marker;  // Of those that end at the same byte, the longest counts.
    int next = 0;
    bool ends_call = false;
    Proof proof = Proof::kNone;
    bool read_again = false;     // The marker is the start of the next stretch.
    bool takes_newline = false;  // One that follows belongs to the marker.
  };

  struct State {
    Text text = Text::kContent;
    std::vector<Exit> exits;
  };

  // Adds the states of {"name": "f", "arguments": {...}} after its opening brace, with the members
  // in either order. The first has the number states.size(). The call ends at any of `ends`.
  void AddJsonCall(const std::vector<Exit>& ends);

  // Adds a copy of each with a newline before its marker, so that a value does not end with that.
  static std::vector<Exit> WithNewlineBefore(std::vector<Exit> exits);

  // Whether `token` is part of a marker.
  bool Uses(std::string_view token) const;

  std::vector<State> states;  // The first, and no other, is content.
  // For a family that has templates which leave earlier calls out. See WriteCalls.
  void (*write)(const nlohmann::ordered_json& calls, MarkedText& content) = nullptr;
  CallSpelling spelling;
};

const CallGrammar& DsmlCalls();  // V4's. These three read alike, and differ in their spelling.
const CallGrammar& DsmlV32Calls();
const CallGrammar& DsmlV41Calls();
const CallGrammar& DeepseekV3Calls();
const CallGrammar& DeepseekV31Calls();
const CallGrammar& GenericCalls();  // For a model that has none of its own.
const CallGrammar& GlmCalls();
const CallGrammar& GraniteCalls();
const CallGrammar& KimiCalls();
const CallGrammar& LlamaCalls();
const CallGrammar& MinimaxCalls();
const CallGrammar& QwenCalls();
const CallGrammar& QwenCoderCalls();

// The grammar whose markers occur in `text`, a template or a list of tokens. Null if none does.
const CallGrammar* RecognizeCalls(std::string_view text);

// Appends a message's checked `calls` to its content, as the model would have written them. If
// `grammar` is null or has no way to, each is a line of JSON.
void WriteCalls(const CallGrammar* grammar, const nlohmann::ordered_json& calls,
                MarkedText& content);
// As {"name": "f", "arguments": {...}}.
std::string JsonOfCall(const nlohmann::ordered_json& call);

}  // namespace ringlet::text
