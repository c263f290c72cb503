#pragma once

#include <filesystem>

#include "text/tokenizer/definition.h"

namespace ringlet::text {

// Reads Kimi's tiktoken.model, and the added tokens of the tokenizer_config.json beside it. Throws
// InputError that names the file, the line or field, and the remedy.
TokenizerDefinition ReadTiktokenDefinition(const std::filesystem::path& tiktoken_model);

}  // namespace ringlet::text
