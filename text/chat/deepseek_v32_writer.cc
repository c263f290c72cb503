// The chat format of DeepSeek-V3.2, as the checkpoint's encoding_dsv32.py defines it. Unlike in V4,
// tool results are part of the assistant's turn, and each question or run of results ends with the
// tag that opens or skips the reasoning.

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "text/chat/checked_conversation.h"
#include "text/chat/deepseek_markup.h"
#include "text/chat/inline_reasoning.h"
#include "text/chat/prompt_writer.h"
#include "text/chat/speakers.h"
#include "text/chat/tool_results.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

// Writes one prompt.
class V32Prompt {
 public:
  V32Prompt(const DeepseekRelease& release, const CheckedConversation& checked, bool thinking)
      : release_(release), checked_(checked), thinking_(thinking) {}

  MarkedText Write(std::span<const Json> system, std::span<const Json> turns,
                   ReplyMarkup& reply) && {
    out_.AppendTrusted(kDeepseekBos);
    AppendSystem(system);
    size_t question = 0;  // The last. Reasoning before it is dropped.
    for (size_t i = 0; i < turns.size(); ++i) {
      if (RoleOf(turns[i]) == "user") question = i;
    }
    std::string_view before;
    for (size_t i = 0; i < turns.size(); ++i) {
      const std::string& role = RoleOf(turns[i]);
      const bool last = i + 1 == turns.size();
      if (role == "assistant" || (i > 0 && before != "assistant" && role == "user") ||
          (before == "user" && role == "tool")) {
        AppendLead(before, thinking_ && role == "assistant" && i >= question);
      }
      if (role == "assistant") {
        AppendAnswer(turns[i], last && checked_.continue_final_message);
      } else if (role == "user") {
        out_.AppendTrusted(kDeepseekUser);
        out_.AppendText(ContentOf(turns[i]));
      } else {
        out_.AppendTrusted(before == "tool" ? "\n<result>" : "\n\n<function_results>\n<result>");
        out_.AppendText(ContentOf(turns[i]));
        out_.AppendTrusted("</result>");
        if (last || RoleOf(turns[i + 1]) != "tool") out_.AppendTrusted("\n</function_results>");
      }
      before = role;
    }
    if (checked_.add_generation_prompt) AppendLead(before, thinking_);
    if (reasoning_is_open_) reply.reasoning = ReplyMarkup::Reasoning::kOpen;
    reply.follows_tag = end_of_tag_ == out_.text().size();
    return std::move(out_);
  }

 private:
  void AppendSystem(std::span<const Json> messages) {
    std::string content, schemas;
    const auto add_schemas = [&](const Json& tools) {
      for (const Json& tool : tools) {
        schemas += (schemas.empty() ? "" : "\n") + PythonJson(Member(tool, "function"));
      }
    };
    add_schemas(checked_.tools);
    for (const Json& message : messages) {
      content += (content.empty() || ContentOf(message).empty() ? "" : "\n\n") + ContentOf(message);
      add_schemas(Member(message, "tools"));
    }
    out_.AppendText(content);
    if (!schemas.empty()) AppendPassage(release_.tools, schemas, out_);
    for (const Json& message : messages) {
      const Json& format = Member(message, "response_format");
      if (!format.empty()) AppendPassage(release_.response_format, PythonJson(format), out_);
    }
  }

  // What gives the assistant the word after a message of the role `before`.
  void AppendLead(std::string_view before, bool reasons) {
    out_.AppendTrusted(before == "tool" ? "\n\n" : kDeepseekAssistant);
    AppendReasoningTag(reasons);
  }

  void AppendReasoningTag(bool opens) {
    out_.AppendTrusted(opens ? kThinkOpen : kThinkClose);
    reasoning_is_open_ = opens;
    end_of_tag_ = out_.text().size();
  }

  void AppendAnswer(const Json& message, bool continued) {
    if (reasoning_is_open_) {
      out_.AppendText(ReasoningOf(message));
      if (continued && ContentOf(message).empty()) return;
      AppendReasoningTag(/*opens=*/false);
    }
    out_.AppendText(ContentOf(message));
    AppendDsmlCalls(release_, Member(message, "tool_calls"), out_);
    if (!continued) out_.AppendTrusted(kDeepseekEos);
  }

  const DeepseekRelease& release_;
  const CheckedConversation& checked_;
  const bool thinking_;
  MarkedText out_;
  bool reasoning_is_open_ = false;
  size_t end_of_tag_ = 0;  // Of the last <think> or </think>.
};

class V32Writer : public PromptWriter {
 public:
  explicit V32Writer(DeepseekRelease release) : release_(std::move(release)) {}

  MarkedText Write(const Conversation& conversation, const Tokenizer&, const ReserveMemory&,
                   ReplyMarkup& reply) const override {
    CheckedConversation checked = CheckConversation(
        conversation,
        {.part_separator = "\n\n", .knows_role = [](const std::string&) { return false; }});
    const bool thinking = checked.thinking.value_or(false);
    LabelSpeakers(checked.messages, [](const std::string&) { return false; });
    PrepareAnswers(checked, thinking);
    reply.calls = &DsmlV32Calls();
    reply.tools = OfferedTools(checked);
    reply.amid_answer =
        checked.continue_final_message && !ContentOf(checked.messages.back()).empty();
    reply.skip_stray_close = true;
    // The format has no token for a system message, so all of them go first.
    auto& messages = checked.messages.get_ref<Json::array_t&>();
    const auto turns =
        std::stable_partition(messages.begin(), messages.end(),
                              [](const Json& each) { return RoleOf(each) == "system"; });
    MatchResultsToCalls(checked.messages);
    return V32Prompt(release_, checked, thinking)
        .Write({messages.begin(), turns}, {turns, messages.end()}, reply);
  }

 private:
  DeepseekRelease release_;
};

}  // namespace

std::unique_ptr<const PromptWriter> MakeDeepseekV32Writer(DeepseekRelease release) {
  return std::make_unique<const V32Writer>(std::move(release));
}

}  // namespace ringlet::text
