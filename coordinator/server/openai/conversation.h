#pragma once

#include "coordinator/server/http/json_body.h"
#include "text/chat/conversation.h"

namespace ringlet::coordinator {

// All of a request that decides a chat's prompt. Throws FieldError.
text::Conversation ReadConversation(const JsonBody& body);
// The same without messages and tools, which each dialect writes in its own way.
text::Conversation ReadChatOptions(const JsonBody& body);

// Under any of the names that APIs have for it.
std::optional<int32_t> ReadThinkingBudget(const JsonBody& body);

}  // namespace ringlet::coordinator
