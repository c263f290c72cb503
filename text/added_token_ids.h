#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace ringlet::text {

// The id of an added token, found without building the tokenizer: in tokenizer_config.json or, if
// that does not list it, in tokenizer.json. A file that is malformed lists nothing.
std::optional<int32_t> FindAddedToken(const std::filesystem::path& folder, std::string_view token);

// That of tokenizer_config.json's `eos_token`.
std::optional<int32_t> FindTokenizerEos(const std::filesystem::path& folder);

}  // namespace ringlet::text
