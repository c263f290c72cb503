#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/definition.h"

namespace ringlet::text {

// Cuts text into the pieces that no token may cross. Each step works inside the pieces of the one
// before, so to a look-ahead the end of a piece is the end of the text.
class PreTokenizer {
 public:
  using PieceSink = std::function<void(std::string_view)>;

  // Throws InputError if a pattern does not compile.
  explicit PreTokenizer(std::span<const PreTokenizerStep> steps);

  // `text` is valid UTF-8. Pieces come in order, are not empty, and last only for the call.
  void ForEachPiece(std::string_view text, const PieceSink& sink) const;

 private:
  // Hands on the pieces of one non-empty piece, possibly with empty ones among them.
  using Cutter = std::function<void(std::string_view, const PieceSink&)>;

  void CutFrom(size_t step, std::string_view piece, const PieceSink& sink) const;

  std::vector<Cutter> cutters_;
};

}  // namespace ringlet::text
