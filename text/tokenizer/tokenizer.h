#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/marked_text.h"

namespace ringlet::text {

// Byte-level BPE as a tokenizer.json or a tiktoken.model defines it. Immutable, so any thread may
// use it.
class Tokenizer {
 public:
  // A name that ends in .model is a tiktoken file. Throws InputError for a file that is malformed
  // or asks for a step that we do not have.
  explicit Tokenizer(const std::filesystem::path& file);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // `add_special_tokens` applies the file's post-processor, which may add a start token.
  // Throws InputError if `text` is not UTF-8.
  std::vector<int32_t> Encode(std::string_view text, bool add_special_tokens) const;
  // The same without the post-processor, except that a control token is made only of trusted bytes.
  // Elsewhere its spelling is encoded as ordinary text. Each segment is encoded by itself.
  std::vector<int32_t> Encode(const MarkedText& prompt) const;
  // Those that valid UTF-8 `text` spells.
  std::vector<int32_t> ControlTokensIn(std::string_view text) const;

  // A token may end inside a character. Empty for an id that has no text.
  std::string_view TokenBytes(int32_t id) const;
  // The token as the file writes it.
  std::string TokenSpelling(int32_t id) const;
  bool IsSpecial(int32_t id) const;
  // An added token that is special or has punctuation, such as <think>. Other added tokens are
  // words and runs of white space, which ordinary text is meant to use.
  bool IsControl(int32_t id) const;

  // One more than the largest id.
  int64_t size() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace ringlet::text
