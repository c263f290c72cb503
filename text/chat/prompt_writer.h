#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "text/chat/reply_markup.h"

namespace ringlet::text {

struct Conversation;

// One way to write a conversation. Immutable.
class PromptWriter {
 public:
  virtual ~PromptWriter() = default;

  // Also says in `reply` where the reasoning stands and how the model calls tools. Throws as
  // ChatFormat::Render does.
  virtual std::string Write(const Conversation& conversation, ReplyMarkup& reply) const = 0;
};

// These throw InputError for a file that cannot be used, and return null if there is none.

// `replacement` is as ChatFormat's `chat_template`.
std::unique_ptr<const PromptWriter> LoadTemplateWriter(const std::filesystem::path& folder,
                                                       const std::string& replacement);
std::unique_ptr<const PromptWriter> LoadDeepseekWriter(const std::filesystem::path& folder);

}  // namespace ringlet::text
