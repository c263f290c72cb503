#pragma once

#include "text/chat/conversation.h"

namespace ringlet::coordinator {

// Gives a conversation those of the server's template variables that it does not set itself. The
// switches for thinking count as one, however they are spelled.
void ApplyChatDefaults(const nlohmann::ordered_json& kwargs, text::Conversation& conversation);

}  // namespace ringlet::coordinator
