#include "text/chat/chat_format.h"

#include <utility>

#include "core/error.h"
#include "core/json_file.h"
#include "text/chat/conversation.h"
#include "text/chat/members.h"
#include "text/chat/prompt_writer.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

bool IsDeepseekV4(const std::filesystem::path& folder) {
  const std::filesystem::path path = MetadataFile(folder, "config.json");
  if (std::error_code ignored; !exists(path, ignored)) return false;
  const nlohmann::json config = ReadJsonObject(path);
  return TextOf(Member(config, "model_type")).starts_with("deepseek_v4");
}

std::unique_ptr<const PromptWriter> LoadOwnWriter(const std::filesystem::path& folder) {
  // A template beside DeepSeek's encoder is a port of it, and may be out of date.
  const bool deepseek = IsDeepseekV4(folder);
  std::unique_ptr<const PromptWriter> writer = deepseek ? LoadDeepseekWriter(folder) : nullptr;
  if (!writer) writer = LoadTemplateWriter(folder, "");
  if (writer) return writer;
  if (deepseek) {
    throw InputError("The model has neither {} nor {}, one of which DeepSeek publishes with it.",
                     kDeepseekV4EncoderFile, kDeepseekV41EncoderFile);
  }
  throw InputError("The model has no chat template, in {} or tokenizer_config.json.",
                   kChatTemplateFile);
}

}  // namespace

struct ChatFormat::Parts {
  std::unique_ptr<const PromptWriter> writer;
  std::string unusable;
};

ChatFormat::ChatFormat(const std::filesystem::path& folder, const std::string& chat_template) {
  auto parts = std::make_unique<Parts>();
  if (!chat_template.empty()) {
    parts->writer = LoadTemplateWriter(folder, chat_template);
  } else {
    try {
      parts->writer = LoadOwnWriter(folder);
    } catch (const InputError& error) {
      parts->unusable = fmt::format(
          "{} To chat, start the server with --chat-template. Completions work without one.",
          error.what());
    }
  }
  parts_ = std::move(parts);
}

ChatFormat::ChatFormat(ChatFormat&&) noexcept = default;
ChatFormat& ChatFormat::operator=(ChatFormat&&) noexcept = default;
ChatFormat::~ChatFormat() = default;

const std::string& ChatFormat::unusable() const { return parts_->unusable; }

ChatPrompt ChatFormat::Render(const Conversation& conversation) const {
  if (!parts_->writer) throw InputError("{}", parts_->unusable);
  auto reply = std::make_shared<ReplyMarkup>();
  std::string text = parts_->writer->Write(conversation, *reply);

  bool has_tools = !conversation.tools.empty();
  for (const auto& message : conversation.messages) has_tools |= !Member(message, "tools").empty();
  reply->read_calls = conversation.read_tool_calls && has_tools;
  if (reply->read_calls) reply->parameter_types = ReadParameterTypes(conversation.tools);
  return {std::move(text), std::move(reply)};
}

}  // namespace ringlet::text
