#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "text/chat/deepseek_release.h"
#include "text/tokenizer/marked_text.h"

// What the prompts of DeepSeek-V3.2, V4 and V4.1 have in common.
namespace ringlet::text {

inline constexpr std::string_view kDeepseekBos = "<｜begin▁of▁sentence｜>";
inline constexpr std::string_view kDeepseekEos = "<｜end▁of▁sentence｜>";
inline constexpr std::string_view kDeepseekUser = "<｜User｜>";
inline constexpr std::string_view kDeepseekAssistant = "<｜Assistant｜>";

// Each of these begins with an empty line.
void AppendPassage(const DeepseekRelease::Passage& passage, std::string_view text, MarkedText& out);
// `calls` are checked. With none, it appends nothing.
void AppendDsmlCalls(const DeepseekRelease& release, const nlohmann::ordered_json& calls,
                     MarkedText& out);

}  // namespace ringlet::text
