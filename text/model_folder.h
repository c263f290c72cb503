#pragma once

#include <filesystem>
#include <string_view>

// Where a model's folder keeps the files that are not weights.
namespace ringlet::text {

inline constexpr const char* kTokenizerJsonFile = "tokenizer.json";
inline constexpr const char* kTiktokenFile = "tiktoken.model";
inline constexpr const char* kChatTemplateFile = "chat_template.jinja";
inline constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";
inline constexpr const char* kDeepseekV32EncoderFile = "encoding/encoding_dsv32.py";
inline constexpr const char* kDeepseekV4EncoderFile = "encoding/encoding_dsv4.py";
inline constexpr const char* kDeepseekV41EncoderFile = "encoding/encoding.py";
inline constexpr const char* kMetadataFolder = "metadata";

// The place of a file such as config.json: the root, unless only metadata/ has it.
std::filesystem::path MetadataFile(const std::filesystem::path& folder, std::string_view name);

// tokenizer.json, unless the folder has only a tiktoken.model.
std::filesystem::path TokenizerFile(const std::filesystem::path& folder);

}  // namespace ringlet::text
