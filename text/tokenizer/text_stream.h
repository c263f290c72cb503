#pragma once

#include <cstdint>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {

// Decodes one reply token by token. Every string returned is valid UTF-8, and together they equal
// the decoding of the whole reply, in which invalid bytes become U+FFFD.
class TextStream {
 public:
  // `tokenizer` must outlive the stream.
  explicit TextStream(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  // The text that `id` completes. The start of an unfinished character is held back.
  std::string Push(int32_t id, bool skip_special = true);

  // One U+FFFD if a character is unfinished, otherwise nothing. The stream is then as new.
  std::string Finish();

 private:
  const Tokenizer* tokenizer_;
  std::string unfinished_;
};

}  // namespace ringlet::text
