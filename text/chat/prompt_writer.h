#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "text/chat/reply_markup.h"
#include "text/jinja/reserve_memory.h"
#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {

struct Conversation;
struct DeepseekRelease;

// One way to write a conversation. Immutable.
class PromptWriter {
 public:
  virtual ~PromptWriter() = default;

  // Also says in `reply` where the reasoning stands and how the model calls tools. Throws as
  // ChatFormat::Render does.
  virtual MarkedText Write(const Conversation& conversation, const Tokenizer& tokenizer,
                           const ReserveMemory& reserve, ReplyMarkup& reply) const = 0;
};

// These throw InputError for a file that cannot be used.

// `replacement` is as ChatFormat's `chat_template`. Null if there is no template.
std::unique_ptr<const PromptWriter> LoadTemplateWriter(const std::filesystem::path& folder,
                                                       const std::string& replacement);
std::unique_ptr<const PromptWriter> LoadDeepseekWriter(const std::filesystem::path& encoder);

std::unique_ptr<const PromptWriter> MakeDeepseekV32Writer(DeepseekRelease release);
// Null unless the folder's vocabulary has Kimi K3's control tokens.
std::unique_ptr<const PromptWriter> LoadKimiWriter(const std::filesystem::path& folder);

}  // namespace ringlet::text
