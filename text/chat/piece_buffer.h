#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/chat/reply_reader.h"

namespace ringlet::text {

// Gathers the bytes that one token releases into as few pieces as possible.
class PieceBuffer {
 public:
  void Add(ReplyPiece::Kind kind, std::string_view text) {
    if (text.empty()) return;
    if (pieces_.empty() || pieces_.back().kind != kind || kind == ReplyPiece::Kind::kCallName) {
      pieces_.emplace_back().kind = kind;
    }
    pieces_.back().text += text;
  }

  void MoveTo(std::vector<ReplyPiece>& pieces) {
    for (ReplyPiece& piece : pieces_) pieces.push_back(std::move(piece));
    pieces_.clear();
  }

 private:
  std::vector<ReplyPiece> pieces_;
};

}  // namespace ringlet::text
