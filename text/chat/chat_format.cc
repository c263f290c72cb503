#include "text/chat/chat_format.h"

#include <utility>
#include <vector>

#include "core/error.h"
#include "core/json_file.h"
#include "text/chat/members.h"
#include "text/chat/prompt_writer.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

std::string ModelTypeIn(const std::filesystem::path& folder) {
  const std::filesystem::path path = MetadataFile(folder, "config.json");
  if (std::error_code ignored; !exists(path, ignored)) return "";
  return TextOf(Member(ReadJsonObject(path), "model_type"));
}

std::unique_ptr<const PromptWriter> LoadReplacement(const std::filesystem::path& folder,
                                                    const std::string& replacement) {
  std::error_code ignored;
  return replacement.ends_with(".py") && std::filesystem::exists(replacement, ignored)
             ? LoadDeepseekWriter(replacement)
             : LoadTemplateWriter(folder, replacement);
}

// The files that may define a model type's format, the usual one first.
std::vector<const char*> EncoderFilesOf(const std::string& type) {
  if (type == "deepseek_v32") return {kDeepseekV32EncoderFile};
  if (type == "deepseek_v4") return {kDeepseekV4EncoderFile, kDeepseekV41EncoderFile};
  if (type.starts_with("deepseek_v4")) return {kDeepseekV41EncoderFile, kDeepseekV4EncoderFile};
  return {};
}

// Null if there is none. A template beside the maker's encoder is a port of it, and may be out of
// date.
std::unique_ptr<const PromptWriter> LoadOwnWriter(const std::filesystem::path& folder,
                                                  const std::string& type) {
  for (const char* name : EncoderFilesOf(type)) {
    const std::filesystem::path path = MetadataFile(folder, name);
    if (std::error_code ignored; exists(path, ignored)) return LoadDeepseekWriter(path);
  }
  std::unique_ptr<const PromptWriter> kimi = type == "kimi_k3" ? LoadKimiWriter(folder) : nullptr;
  return kimi ? std::move(kimi) : LoadTemplateWriter(folder, "");
}

}  // namespace

struct ChatFormat::Parts {
  void LoadOwn(const std::filesystem::path& folder) {
    std::string remedy = "To chat, start the server with --chat-template.";
    try {
      const std::string type = ModelTypeIn(folder);
      const std::vector<const char*> encoders = EncoderFilesOf(type);
      const bool deepseek = !encoders.empty();
      if (deepseek) {
        remedy = fmt::format(
            "To chat, fetch {0} from DeepSeek's repository of the release that these weights were "
            "made from. Put it at {0} in the model's folder, or give it to --chat-template.",
            encoders.front());
      }
      writer = LoadOwnWriter(folder, type);
      if (writer) return;
      unusable = deepseek ? "The model lacks the file that defines its chat format."
                          : fmt::format("The model has no chat template, in {} or {}.",
                                        kChatTemplateFile, "tokenizer_config.json");
    } catch (const InputError& error) {
      unusable = error.what();
    }
    unusable += fmt::format(" {} Completions work as it is.", remedy);
  }

  std::unique_ptr<const PromptWriter> writer;
  std::string unusable;
};

ChatFormat::ChatFormat(const std::filesystem::path& folder, const std::string& chat_template) {
  auto parts = std::make_unique<Parts>();
  if (chat_template.empty()) {
    parts->LoadOwn(folder);
  } else {
    parts->writer = LoadReplacement(folder, chat_template);
  }
  parts_ = std::move(parts);
}

ChatFormat::ChatFormat(ChatFormat&&) noexcept = default;
ChatFormat& ChatFormat::operator=(ChatFormat&&) noexcept = default;
ChatFormat::~ChatFormat() = default;

const std::string& ChatFormat::unusable() const { return parts_->unusable; }

ChatPrompt ChatFormat::Render(const Conversation& conversation, const Tokenizer& tokenizer,
                              const ReserveMemory& reserve) const {
  if (!parts_->writer) throw InputError("{}", parts_->unusable);
  auto reply = std::make_shared<ReplyMarkup>();
  MarkedText prompt = parts_->writer->Write(conversation, tokenizer, reserve, *reply);
  return {std::move(prompt), std::move(reply)};
}

}  // namespace ringlet::text
