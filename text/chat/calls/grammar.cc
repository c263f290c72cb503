#include "text/chat/calls/grammar.h"

namespace ringlet::text {

CallGrammar::State CallGrammar::ContentUntil(const std::vector<std::string>& tags, int next) {
  State content;
  for (const std::string& tag : tags) {
    for (const char* lead : {"", "\n", "\n\n"}) content.exits.push_back({lead + tag, next});
  }
  return content;
}

bool CallGrammar::Uses(std::string_view token) const {
  for (const State& state : states) {
    for (const Exit& exit : state.exits) {
      if (exit.marker.find(token) != std::string::npos) return true;
    }
  }
  return false;
}

const CallGrammar* RecognizeCalls(std::string_view text) {
  const auto has = [&](std::string_view clue) { return text.find(clue) != std::string_view::npos; };
  // V4's vocabulary still has V3's tokens, and MiniMax's may have Qwen's, so the order matters.
  if (has("｜DSML｜")) return &DsmlCalls();
  if (has("<｜tool▁calls▁begin｜>"))
    return has("```json") ? &DeepseekV3Calls() : &DeepseekV31Calls();
  if (has("<minimax:tool_call>")) return &MinimaxCalls();
  if (has("<tool_call>")) return &QwenCalls();
  return nullptr;
}

}  // namespace ringlet::text
