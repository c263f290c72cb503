// Each line of the file is a token's bytes in Base64, and its rank, which is also its id.

#include "text/tokenizer/tiktoken.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json_file.h"
#include "core/os/file.h"
#include "core/units.h"
#include "text/tokenizer/byte_alphabet.h"

namespace ringlet::text {
namespace {

using RankOfBytes = std::unordered_map<std::string_view, int32_t>;

// Finding a token's merges takes the square of its length. Kimi's file has under 3 MiB.
constexpr int64_t kMaxRankFileBytes = 16 * kMiB;
constexpr size_t kMaxRankedTokenBytes = 1024;

// The file holds none of these. They are in tokenization_kimi.py, which Ringlet does not run.
constexpr int32_t kReservedIds = 256;
constexpr RunLimitStep kKimiRuns{.characters = 400'000, .run = 25'000};
constexpr std::string_view kKimiPattern =
    R"([\p{Han}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

[[noreturn]] void FailToRead(const std::filesystem::path& file, std::string_view problem) {
  throw InputError("{}: {}. Correct it or download the file again.", file.string(), problem);
}

std::optional<std::string> FromBase64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  if (text.size() % 4 != 0) return std::nullopt;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
  std::string bytes;
  uint32_t pending = 0;
  int bits = 0;
  for (const char digit : text) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    pending = (pending << 6) | static_cast<uint32_t>(value);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(pending >> bits);
  }
  return bytes;
}

std::optional<int32_t> ParseTokenId(std::string_view text) {
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (error != std::errc() || end != text.data() + text.size() || id >= kTokenIdLimit) {
    return std::nullopt;
  }
  return static_cast<int32_t>(id);
}

// Removes the next word from the front of `line`.
std::string_view TakeWord(std::string_view& line) {
  constexpr std::string_view kBlanks = " \t\r";
  line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
  line.remove_prefix(word.size());
  return word;
}

// The bytes of each token, by rank.
std::vector<std::string> ReadRanks(const std::filesystem::path& file) {
  const std::string text = ReadFile(file, kMaxRankFileBytes);
  RefuseLfsPointer(text, file);
  std::string_view rest = text;
  if (constexpr std::string_view kBom = "\xEF\xBB\xBF"; rest.starts_with(kBom)) {
    rest.remove_prefix(kBom.size());
  }
  std::map<int32_t, std::string> ranked;
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string_view word = TakeWord(line);
    if (word.empty()) continue;
    const auto fail = [&](std::string_view problem) {
      FailToRead(file, fmt::format("line {} {}", number, problem));
    };
    std::string bytes = FromBase64(word).value_or("");
    const int32_t rank = ParseTokenId(TakeWord(line)).value_or(-1);
    if (bytes.empty() || rank < 0 || !TakeWord(line).empty()) {
      fail(fmt::format("should be a token in Base64, a space, and a rank below {}", kTokenIdLimit));
    }
    if (bytes.size() > kMaxRankedTokenBytes) {
      fail(fmt::format("has a token of more than {} bytes", kMaxRankedTokenBytes));
    }
    if (!ranked.emplace(rank, std::move(bytes)).second) {
      fail(fmt::format("repeats the rank {}", rank));
    }
  }
  std::vector<std::string> tokens;
  for (auto& [rank, bytes] : ranked) {
    if (rank != std::ssize(tokens)) {
      FailToRead(file, fmt::format("no line has the rank {}", tokens.size()));
    }
    tokens.push_back(std::move(bytes));
  }
  return tokens;
}

RankOfBytes IndexRanks(const std::vector<std::string>& tokens, const std::filesystem::path& file) {
  RankOfBytes ranks(tokens.size());
  for (int32_t rank = 0; rank < std::ssize(tokens); ++rank) {
    const auto [first, is_new] = ranks.emplace(tokens[rank], rank);
    if (!is_new) {
      FailToRead(file, fmt::format("the ranks {} and {} have the same token", first->second, rank));
    }
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (!ranks.contains(std::string(1, static_cast<char>(byte)))) {
      FailToRead(file, fmt::format("no line has the token for the byte {:#04x}", byte));
    }
  }
  return ranks;
}

// Any two neighbours merge if together they are a token.
std::vector<Merge> ImpliedMerges(const std::vector<std::string>& tokens, const RankOfBytes& ranks) {
  std::vector<Merge> merges;
  for (int32_t rank = 0; rank < std::ssize(tokens); ++rank) {
    const std::string_view token = tokens[rank];
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const auto left = ranks.find(token.substr(0, cut));
      const auto right = left == ranks.end() ? left : ranks.find(token.substr(cut));
      if (right != ranks.end()) merges.push_back({left->second, right->second, rank});
    }
  }
  return merges;
}

// The ids that follow the ranks. A file that was cut at a line's end shows here, since the config's
// ids then lie beyond them.
std::vector<AddedToken> ReadReservedTokens(const std::filesystem::path& file, int32_t first_id) {
  const nlohmann::json listed = ReadJsonObject(file)["added_tokens_decoder"];
  if (!listed.is_object()) FailToRead(file, "added_tokens_decoder should be an object");
  std::vector<AddedToken> tokens;
  for (int32_t id = first_id; id < first_id + kReservedIds; ++id) {
    tokens.push_back({.id = id, .text = fmt::format("<|reserved_token_{}|>", id), .special = true});
  }
  for (const auto& [key, entry] : listed.items()) {
    const int32_t place = ParseTokenId(key).value_or(-1) - first_id;
    if (place < 0 || place >= kReservedIds) {
      throw InputError(
          "{}: added_tokens_decoder has the id {:.20}, but the {} tokens of tiktoken.model leave "
          "the ids from {} to {}. Download both files again.",
          file.string(), key, first_id, first_id, first_id + kReservedIds - 1);
    }
    const auto content = entry.find("content");
    if (content == entry.end() || !content->is_string() || content->get<std::string>().empty()) {
      FailToRead(file, fmt::format("added_tokens_decoder.{:.20}.content should be a token", key));
    }
    tokens[place].text = content->get<std::string>();
    tokens[place].special = entry.contains("special") && entry["special"] == true;
  }
  std::unordered_set<std::string_view> seen;
  for (const AddedToken& token : tokens) {
    if (!seen.insert(token.text).second) {
      FailToRead(file, fmt::format("the added token {} repeats an earlier one", token.id));
    }
  }
  return tokens;
}

}  // namespace

TokenizerDefinition ReadTiktokenDefinition(const std::filesystem::path& tiktoken_model) {
  const std::vector<std::string> tokens = ReadRanks(tiktoken_model);
  TokenizerDefinition definition;
  definition.merges = ImpliedMerges(tokens, IndexRanks(tokens, tiktoken_model));
  definition.ranks_by_result = true;
  definition.ignore_merges = true;
  definition.pre_tokenizer = {kKimiRuns, SplitStep{.pattern = std::string(kKimiPattern)}};
  for (const std::string& token : tokens) definition.spellings.push_back(SpellBytes(token));
  definition.added_tokens = ReadReservedTokens(
      tiktoken_model.parent_path() / "tokenizer_config.json", static_cast<int32_t>(tokens.size()));
  definition.size = std::ssize(tokens) + kReservedIds;
  return definition;
}

}  // namespace ringlet::text
