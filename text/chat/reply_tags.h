#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringlet::text {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

// The tags of a reply, in their order. Calls come before `turn_close`, and a stop token after it.
struct ReplyTags {
  std::string_view think_open, think_close;
  // All or none are empty. Without them, newlines next to the reasoning's tags are markup.
  std::string_view answer_open, answer_close, turn_close;

  bool framed() const { return !answer_open.empty(); }

  // The beginnings of `think_close`, if that is a control token, a name and another token. A
  // thinking budget forces the whole tag, even where the model has just written one of these.
  std::vector<std::string> FalseStarts() const {
    std::vector<std::string> starts;
    if (!framed()) return starts;
    for (size_t size = think_close.find('>') + 1; size <= think_close.rfind('<'); ++size) {
      starts.emplace_back(think_close.substr(0, size));
    }
    return starts;
  }
};

inline constexpr ReplyTags kThinkTags{kThinkOpen, kThinkClose};
inline constexpr ReplyTags kKimiTags{"<|open|>think<|sep|>", "<|close|>think<|sep|>",
                                     "<|open|>response<|sep|>", "<|close|>response<|sep|>",
                                     "<|close|>message<|sep|>"};

}  // namespace ringlet::text
