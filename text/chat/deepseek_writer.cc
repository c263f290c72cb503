// The chat format of DeepSeek-V4 and V4.1, as DeepSeek's library deepseek-recipe defines it.
// docs/chat.md lists where this differs on purpose.

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include <boost/algorithm/string/replace.hpp>

#include "text/chat/checked_conversation.h"
#include "text/chat/deepseek_markup.h"
#include "text/chat/inline_reasoning.h"
#include "text/chat/prompt_writer.h"
#include "text/chat/speakers.h"
#include "text/jinja/python_json.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kSystem = "<｜System｜>";
constexpr std::string_view kReminder = "<｜latest_reminder｜>";
constexpr std::string_view kResultEnd = "</tool_result>";
constexpr std::string_view kBreak = "\n\n";

// A message, or a run of those that share one header.
struct Turn {
  std::string role;
  std::vector<const Json*> messages;
};

bool IsResult(const Json* message) { return RoleOf(*message) == "tool"; }

// That tag is no control token, and what follows it counts as the user's words.
std::string Enclosed(const std::string& result) {
  return boost::algorithm::replace_all_copy(result, kResultEnd, "<\\/tool_result>");
}

bool IsQuestion(const Turn& turn) {
  return turn.role == "system" ||
         (turn.role == "user" && !std::ranges::all_of(turn.messages, IsResult));
}

// Results take the order of their calls, in the places that results had.
void SortResults(std::vector<Turn>& turns) {
  std::map<std::string, size_t> place_of_call;
  for (Turn& turn : turns) {
    std::multimap<size_t, const Json*> sorted;
    for (const Json* message : turn.messages) {
      const Json& calls = Member(*message, "tool_calls");
      if (!calls.empty()) place_of_call.clear();
      for (size_t i = 0; i < calls.size(); ++i) {
        const std::string& id = TextOf(Member(calls[i], "id"));
        if (!id.empty()) place_of_call[id] = i;
      }
      if (!IsResult(message)) continue;
      const auto place = place_of_call.find(TextOf(Member(*message, "tool_call_id")));
      sorted.emplace(place == place_of_call.end() ? 0 : place->second, message);
    }
    auto next = sorted.begin();
    for (const Json*& message : turn.messages) {
      if (IsResult(message)) message = (next++)->second;
    }
  }
}

// V4 joins neighbouring messages of the user as it does the system's, with no break for an empty
// one.
void JoinUserTurn(Turn& turn, const Json& message, bool v41) {
  const Json& before = *turn.messages.back();
  if (!v41 && RoleOf(before) == "user" && RoleOf(message) == "user") {
    if (ContentOf(message).empty()) return;
    if (ContentOf(before).empty()) turn.messages.pop_back();
  }
  turn.messages.push_back(&message);
}

// The first is the system's, even if it has no message. V4 has no token for a later one, so all of
// its system messages go there.
std::vector<Turn> TurnsOf(const Json& messages, bool v41) {
  std::vector<Turn> turns = {{"system", {}}};
  for (const Json& message : messages) {
    std::string role = RoleOf(message);
    if (role == "tool" || role == "developer") role = "user";
    if (role == "system" && ContentOf(message).empty() && !message.contains("tools") &&
        !message.contains("response_format")) {
      continue;
    }
    if (role == "system" && (!v41 || (turns.size() == 1 && turns[0].messages.empty()))) {
      turns.front().messages.push_back(&message);
    } else if (role == "user" && turns.back().role == role) {
      JoinUserTurn(turns.back(), message, v41);
    } else {
      turns.push_back({role, {&message}});
    }
  }
  SortResults(turns);
  return turns;
}

// The model was trained on these three members, in this order.
std::string SchemaOf(const Json& tool) {
  const Json& function = Member(tool, "function");
  const Json& parameters = Member(function, "parameters");
  return PythonJson(
      Json::object({{"name", Member(function, "name")},
                    {"description", TextOf(Member(function, "description"))},
                    {"parameters", parameters.is_null() ? Json::object() : parameters}}));
}

// Writes one prompt.
class DeepseekPrompt {
 public:
  DeepseekPrompt(const DeepseekRelease& release, const CheckedConversation& checked, bool has_tools)
      : release_(release),
        checked_(checked),
        thinking_(checked.thinking.value_or(true)),
        keeps_reasoning_(has_tools || !checked.kwargs.value("drop_thinking", true)) {}

  MarkedText Write(ReplyMarkup& reply) && {
    const std::vector<Turn> turns = TurnsOf(checked_.messages, release_.v41);
    const bool has_system = !turns.front().messages.empty() || !checked_.tools.empty();
    out_.AppendTrusted(kDeepseekBos);
    if (release_.v41 && (thinking_ || has_system)) out_.AppendTrusted(kSystem);
    if (thinking_) out_.AppendTrusted(release_.Effort(checked_.effort));
    AppendInstructions(turns.front().messages, checked_.tools);
    const auto last_question = std::find_if(turns.rbegin(), turns.rend(), IsQuestion).base();
    for (size_t i = 1; i < turns.size(); ++i) {
      if (release_.passes_over_results && &turns[i] == std::to_address(last_question))
        keeps_reasoning_ = true;
      AppendTurn(turns[i], i + 1 == turns.size() && !checked_.add_generation_prompt);
    }
    if (checked_.add_generation_prompt) AppendHeader(thinking_);

    const std::string_view text = out_.text();
    if (reasoning_is_open_) reply.reasoning = ReplyMarkup::Reasoning::kOpen;
    reply.follows_tag = end_of_tag_ == text.size();
    return std::move(out_);
  }

 private:
  void AppendTurn(const Turn& turn, bool ends_prompt) {
    const Json& first = *turn.messages.front();
    if (turn.role == "assistant") {
      AppendAnswer(first, ends_prompt);
    } else if (turn.role == "user") {
      for (const Json* message : turn.messages) {
        out_.AppendTrusted(message == &first ? kDeepseekUser : kBreak);
        if (IsResult(message)) out_.AppendTrusted("<tool_result>");
        AppendInstructions({message}, nullptr);
        if (IsResult(message)) out_.AppendTrusted(kResultEnd);
      }
    } else {
      out_.AppendTrusted(turn.role == "system" ? kSystem : kReminder);
      AppendInstructions(turn.messages, nullptr);
    }
  }

  // The messages' content, then `tools` and their own, then their response formats.
  void AppendInstructions(const std::vector<const Json*>& messages, const Json& tools) {
    std::string schemas;
    const auto add_schemas = [&](const Json& list) {
      for (const Json& tool : list) schemas += (schemas.empty() ? "" : "\n") + SchemaOf(tool);
    };
    add_schemas(tools);
    const size_t begin = out_.text().size();
    for (const Json* message : messages) {
      if (out_.text().size() > begin && !ContentOf(*message).empty()) out_.AppendText(kBreak);
      out_.AppendText(IsResult(message) ? Enclosed(ContentOf(*message)) : ContentOf(*message));
      add_schemas(Member(*message, "tools"));
    }
    if (!schemas.empty()) AppendPassage(release_.tools, schemas, out_);
    for (const Json* message : messages) {
      const Json& format = Member(*message, "response_format");
      if (!format.empty()) AppendPassage(release_.response_format, PythonJson(format), out_);
    }
  }

  void AppendHeader(bool reasons) {
    out_.AppendTrusted(kDeepseekAssistant);
    AppendReasoningTag(reasons);
  }

  void AppendReasoningTag(bool opens) {
    out_.AppendTrusted(opens ? kThinkOpen : kThinkClose);
    reasoning_is_open_ = opens;
    end_of_tag_ = out_.text().size();
  }

  void AppendAnswer(const Json& message, bool ends_prompt) {
    const bool continued = ends_prompt && checked_.continue_final_message;
    AppendHeader(thinking_ && (keeps_reasoning_ || ends_prompt));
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
  bool keeps_reasoning_;  // Of the answers from here on.
  MarkedText out_;
  bool reasoning_is_open_ = false;
  size_t end_of_tag_ = 0;  // Of the last <think> or </think>.
};

class DeepseekWriter : public PromptWriter {
 public:
  explicit DeepseekWriter(DeepseekRelease release) : release_(std::move(release)) {
    style_.part_separator = kBreak;
    style_.knows_role = [v41 = release_.v41](const std::string& role) {
      return role == "latest_reminder" || (role == "developer" && !v41);
    };
  }

  MarkedText Write(const Conversation& conversation, const Tokenizer&, const ReserveMemory&,
                   ReplyMarkup& reply) const override {
    CheckedConversation checked = CheckConversation(conversation, style_);
    LabelSpeakers(checked.messages, [](const std::string&) { return false; });
    PrepareAnswers(checked, checked.thinking.value_or(true));
    reply.calls = release_.v41 ? &DsmlV41Calls() : &DsmlCalls();
    reply.amid_answer =
        checked.continue_final_message && !ContentOf(checked.messages.back()).empty();
    reply.tools = OfferedTools(checked);
    reply.skip_stray_close = true;
    return DeepseekPrompt(release_, checked, !reply.tools.empty()).Write(reply);
  }

 private:
  DeepseekRelease release_;
  MessageStyle style_;
};

}  // namespace

std::unique_ptr<const PromptWriter> LoadDeepseekWriter(const std::filesystem::path& encoder) {
  DeepseekRelease release = DeepseekRelease::Read(encoder);
  if (release.v32) return MakeDeepseekV32Writer(std::move(release));
  return std::make_unique<const DeepseekWriter>(std::move(release));
}

}  // namespace ringlet::text
