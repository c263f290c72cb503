#include "coordinator/server/frontend/chat_abilities.h"

#include "core/error.h"
#include "text/chat/chat_format.h"
#include "text/chat/conversation.h"
#include "text/chat/reply_markup.h"

namespace ringlet::coordinator {

ChatAbilities FindChatAbilities(const text::ChatFormat& format, const text::Tokenizer& tokenizer) {
  text::Conversation sample{
      .messages = nlohmann::ordered_json::parse(R"([{"role": "user", "content": "Hello"}])"),
      .thinking = true};
  const auto reply = [&]() -> text::ReplyMarkup {
    try {
      return *format.Render(sample, tokenizer).reply;
    } catch (const InputError&) {
      return {};
    }
  };
  ChatAbilities abilities{.reasoning = reply().reasoning != text::ReplyMarkup::Reasoning::kNone};
  sample.thinking.reset();
  sample.tools =
      nlohmann::ordered_json::parse(R"([{"type": "function", "function": {"name": "clock",
      "description": "Tells the time.", "parameters": {"type": "object", "properties": {}}}}])");
  if (const text::ReplyMarkup markup = reply(); markup.reads_calls()) {
    abilities.tools = markup.calls == &text::GenericCalls() ? ChatAbilities::Tools::kGeneric
                                                            : ChatAbilities::Tools::kNative;
  }
  return abilities;
}

}  // namespace ringlet::coordinator
