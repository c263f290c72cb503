#pragma once

#include "text/chat/checked_conversation.h"

namespace ringlet::text {

// For a model whose template has no tools. Describes them, and GenericCalls, in the system message,
// and makes text of earlier calls and their results. Arguments must be objects.
void SpellOutTools(CheckedConversation& checked);

}  // namespace ringlet::text
