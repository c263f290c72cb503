#pragma once

#include "text/chat/checked_conversation.h"
#include "text/chat/template_caps.h"

namespace ringlet::text {

// Rearranges what the template would skip into a form that it writes, and leaves all else alone.
// Calls that it does not write at all are left for whoever marks the content. Returns false if
// there are tools and it writes none. Throws FieldError.
bool FitToTemplate(const TemplateCaps& caps, CheckedConversation& checked);

}  // namespace ringlet::text
