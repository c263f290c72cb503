#include "text/tokenizer/small_tokenizer.h"

#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "text/tokenizer/byte_alphabet.h"

namespace ringlet::text {
namespace {

constexpr int64_t kFirstWordId = 257;
constexpr int64_t kMaxVocabSize = 1 << 20;

using Pair = std::pair<std::string, std::string>;

// Syllables with and without a space before them, then ever longer words: " ba", " bako".
std::vector<Pair> WordMerges(size_t count) {
  std::vector<Pair> merges;
  std::vector<std::string> syllables;
  std::vector<std::string> words;
  for (const char vowel : std::string_view("aeiou")) {
    for (const char consonant : std::string_view("bdfghjklmnprstvz")) {
      syllables.push_back({consonant, vowel});
      merges.push_back({{consonant}, {vowel}});
      merges.emplace_back(" ", syllables.back());
      words.push_back(" " + syllables.back());
    }
  }
  for (size_t stem = 0; merges.size() < count; ++stem) {
    for (const std::string& syllable : syllables) {
      merges.emplace_back(words[stem], syllable);
      words.push_back(words[stem] + syllable);
    }
  }
  merges.resize(count);
  return merges;
}

// The byte alphabet has no control characters, so only two need escaping.
std::string JsonSpelling(std::string_view bytes) {
  std::string quoted = "\"";
  for (const char c : SpellBytes(bytes)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace

std::string SmallTokenizerJson(int64_t vocab_size) {
  if (vocab_size < kFirstWordId || vocab_size > kMaxVocabSize) {
    throw InputError("A tokenizer of {} tokens cannot be made. Set vocab_size between {} and {}.",
                     vocab_size, kFirstWordId, kMaxVocabSize);
  }
  std::string vocab = R"("<|endoftext|>": 0)";
  int64_t next_id = 1;
  const auto add_token = [&](std::string_view bytes) {
    vocab += fmt::format(",\n{}: {}", JsonSpelling(bytes), next_id++);
  };
  for (int byte = 0; byte < 256; ++byte) add_token(std::string(1, static_cast<char>(byte)));
  std::string merges;
  for (const auto& [left, right] : WordMerges(vocab_size - kFirstWordId)) {
    add_token(left + right);
    merges += fmt::format("{}[{}, {}]", merges.empty() ? "" : ",\n", JsonSpelling(left),
                          JsonSpelling(right));
  }

  constexpr std::string_view kByteLevel =
      R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true})";
  return fmt::format(R"({{
"version": "1.0",
"added_tokens": [{{"id": 0, "content": "<|endoftext|>", "special": true, "normalized": false,
                  "single_word": false, "lstrip": false, "rstrip": false}}],
"pre_tokenizer": {0},
"decoder": {0},
"model": {{
"type": "BPE",
"vocab": {{{1}}},
"merges": [{2}]
}}
}}
)",
                     kByteLevel, vocab, merges);
}

}  // namespace ringlet::text
