#pragma once

#include <optional>

#include "core/constraint.h"
#include "text/chat/conversation.h"
#include "text/chat/reply_reader.h"
#include "text/grammar/output_format.h"

namespace ringlet::text {

inline constexpr size_t kMaxFormatBytes = 256 << 10;  // Of a schema, a grammar or all choices.

// What a reply must be: any reasoning, and then content in `format`, or the calls that the
// conversation's tool choice and strict tools allow. Nothing if it may be anything. For a plain
// completion `conversation` and `syntax` are null. Throws FieldError.
std::optional<GrammarSource> ReplyGrammar(const OutputFormat& format,
                                          const Conversation* conversation,
                                          const ReplySyntax& syntax, bool single_call,
                                          const Tokenizer& tokenizer);

// Nothing if the reply can have no reasoning.
std::optional<ThinkingBudget> BudgetFor(int32_t tokens, const ReplySyntax& syntax,
                                        const Tokenizer& tokenizer);

}  // namespace ringlet::text
