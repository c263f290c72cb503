#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

namespace ringlet::text {

// Tables are indexed by id, so one wild id must not size them.
inline constexpr uint64_t kTokenIdLimit = 1 << 22;

struct AddedToken {
  int32_t id = 0;
  std::string text;
  bool special = false;
  bool normalized = false;  // Matched after normalisation instead of before.
  bool takes_space_before = false;
  bool takes_space_after = false;
};

struct SplitStep {
  std::string pattern;
  bool literal = false;
  bool keep_matches = true;
  bool keep_gaps = true;
};

struct DigitsStep {
  bool individual = false;
};

// Puts a space before each piece that lacks one.
struct PrefixSpaceStep {};

// Cuts after every so many characters, and within those after every `run` that are all white space
// or all something else.
struct RunLimitStep {
  int64_t characters = 0, run = 0;
};

using PreTokenizerStep = std::variant<SplitStep, DigitsStep, PrefixSpaceStep, RunLimitStep>;

struct Merge {
  int32_t left = 0, right = 0, merged = 0;
};

// What a tokenizer's files ask for. Every id in it is below `size`.
struct TokenizerDefinition {
  int64_t size = 0;
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  std::vector<PreTokenizerStep> pre_tokenizer;
  std::vector<std::string> spellings;  // By id, in the byte alphabet; empty for an unused id.
  std::vector<Merge> merges;           // By rank.
  bool ranks_by_result = false;        // Merges that make the same token have the same rank.
  bool ignore_merges = false;          // A piece that is in the vocabulary is taken whole.
  std::vector<int32_t> ids_before, ids_after;  // What the post-processor puts around a text.
};

// Throws InputError that names the file, the field and the remedy.
TokenizerDefinition ReadTokenizerDefinition(const std::filesystem::path& tokenizer_json);

}  // namespace ringlet::text
