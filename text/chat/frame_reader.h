#pragma once

#include <string>
#include <vector>

#include "text/chat/marker_finder.h"
#include "text/chat/reasoning_reader.h"
#include "text/chat/reply_tags.h"

namespace ringlet::text {

// Takes out the tags round a framed reply's answer, wherever they are, and passes the rest on. So a
// model may leave one out, or repeat it. For other replies it passes everything on.
class FrameReader {
 public:
  // `next` must outlive the reader.
  FrameReader(const ReplyTags& tags, ReasoningReader& next);

  static std::vector<std::string> MarkersOf(const ReplyTags& tags);

  // These append to `answer` what `next` does.
  void Take(char byte, std::string& answer);
  // A tag that was cut off after its first control token is dropped.
  void Finish(const Tokenizer& tokenizer, std::string& answer);

 private:
  ReasoningReader& next_;
  MarkerFinder markers_;
};

}  // namespace ringlet::text
