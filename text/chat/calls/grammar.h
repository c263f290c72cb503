#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringlet::text {

// How a family writes tool calls: stretches of text, each ended by one of a few markers.
struct CallGrammar {
  enum class Text {
    kContent,
    kSpace,   // Anything but white space is malformed.
    kName,    // The function's.
    kKey,     // An argument's name.
    kString,  // An argument's value, without quotes or escapes.
    kJson,    // The same as JSON.
    kTyped,   // Either of those, as the tool's schema says.
    kObject,  // All arguments as JSON. It ends by itself, so its one exit has no marker.
  };

  struct Exit {
    std::string marker;  // Of those that end at the same byte, the longest counts.
    int next = 0;
    bool ends_call = false;
  };

  struct State {
    Text text = Text::kContent;
    std::vector<Exit> exits;
  };

  // Content up to one of `tags`. Up to two newlines before a tag belong to it.
  static State ContentUntil(const std::vector<std::string>& tags, int next);

  // Whether `token` is part of a marker.
  bool Uses(std::string_view token) const;

  std::vector<State> states;  // The first, and no other, is content.
};

const CallGrammar& DsmlCalls();
const CallGrammar& DeepseekV3Calls();
const CallGrammar& DeepseekV31Calls();
const CallGrammar& MinimaxCalls();
const CallGrammar& QwenCalls();

// The grammar whose tokens occur in `text`, a template or a list of tokens. Null if none does.
const CallGrammar* RecognizeCalls(std::string_view text);

}  // namespace ringlet::text
