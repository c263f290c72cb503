#include "text/chat/frame_reader.h"

#include <optional>

namespace ringlet::text {
namespace {

// The first markers. They leave the reasoning open, where the model may have made its calls.
constexpr size_t kClosingMarkers = 2;

}  // namespace

FrameReader::FrameReader(const ReplyTags& tags, ReasoningReader& next)
    : next_(next), markers_(MarkersOf(tags)) {}

std::vector<std::string> FrameReader::MarkersOf(const ReplyTags& tags) {
  if (!tags.framed()) return {};
  std::vector<std::string> markers = {std::string(tags.answer_close), std::string(tags.turn_close),
                                      std::string(tags.answer_open), std::string(tags.think_close)};
  for (std::string& start : tags.FalseStarts()) markers.push_back(start.append(tags.think_close));
  return markers;
}

void FrameReader::Take(char byte, std::string& answer) {
  std::string passed;
  const std::optional<size_t> found = markers_.Take(byte, passed);
  for (const char each : passed) next_.Take(each, answer);
  if (found && *found >= kClosingMarkers) next_.Close(answer);
}

void FrameReader::Finish(const Tokenizer& tokenizer, std::string& answer) {
  const std::string held = markers_.Flush();
  if (!tokenizer.ControlTokensIn(held).empty()) return;
  for (const char byte : held) next_.Take(byte, answer);
}

}  // namespace ringlet::text
