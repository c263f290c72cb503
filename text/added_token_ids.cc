#include "text/added_token_ids.h"

#include <string>

#include "core/error.h"
#include "core/json_file.h"
#include "text/chat/members.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

// Whoever needs the file itself reports what is wrong with it.
nlohmann::json ReadIfSound(const std::filesystem::path& folder, std::string_view name) {
  try {
    return ReadJsonObject(MetadataFile(folder, name));
  } catch (const InputError&) {
    return nullptr;
  }
}

std::optional<int32_t> AsTokenId(const nlohmann::json& id) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() > INT32_MAX) return std::nullopt;
  return id.get<int32_t>();
}

}  // namespace

std::optional<int32_t> FindAddedToken(const std::filesystem::path& folder, std::string_view token) {
  const auto is_token = [&](const nlohmann::json& entry) {
    return TextOf(Member(entry, "content")) == token;
  };
  const nlohmann::json config = ReadIfSound(folder, "tokenizer_config.json");
  for (const auto& [id, entry] : Member(config, "added_tokens_decoder").items()) {
    if (is_token(entry)) return AsTokenId(nlohmann::json::parse(id, nullptr, false));
  }
  const nlohmann::json tokenizer = ReadIfSound(folder, kTokenizerJsonFile);
  for (const nlohmann::json& entry : Member(tokenizer, "added_tokens")) {
    if (is_token(entry)) return AsTokenId(Member(entry, "id"));
  }
  return std::nullopt;
}

std::optional<int32_t> FindTokenizerEos(const std::filesystem::path& folder) {
  const nlohmann::json config = ReadIfSound(folder, "tokenizer_config.json");
  const nlohmann::json& eos = Member(config, "eos_token");
  const std::string& token = TextOf(eos.is_object() ? Member(eos, "content") : eos);
  return token.empty() ? std::nullopt : FindAddedToken(folder, token);
}

}  // namespace ringlet::text
