#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "text/chat/reply_reader.h"

namespace ringlet::text {

// A reply's pieces, joined.
struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<std::pair<std::string, std::string>> calls;  // Names and arguments.
  std::optional<std::string> stopped_by;

  bool operator==(const Reply&) const = default;
};

void PrintTo(const Reply& reply, std::ostream* out);

// Reads a reply whose tokens are `tokens`. One that begins with '!' is special, without that mark.
Reply ReadReply(const std::vector<std::string>& tokens, const ReplySyntax& syntax,
                const ReplyOptions& options = {});

}  // namespace ringlet::text
