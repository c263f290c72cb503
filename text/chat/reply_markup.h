#pragma once

#include <string_view>

#include "text/chat/calls/grammar.h"
#include "text/chat/calls/value_types.h"

namespace ringlet::text {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

struct ReplyMarkup {
  enum class Reasoning {
    kNone,
    kMayOpen,  // If the reply begins with <think>.
    kOpen,     // The prompt has opened it.
  };

  Reasoning reasoning = Reasoning::kNone;
  bool padded = false;  // Newlines next to the reasoning's tags are markup.
  const CallGrammar* calls = nullptr;
  bool read_calls = false;  // If not, they stay in the content, special tokens and all.
  ParameterTypes parameter_types;
};

}  // namespace ringlet::text
