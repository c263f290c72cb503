// DeepSeek-V4 and V4.1 define their format by a Python program in the checkpoint. Its rules are
// written out here, and its fixed passages, which differ between releases, are read from it.

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/field_error.h"
#include "core/json_file.h"
#include "core/os/file.h"
#include "core/units.h"
#include "text/chat/checked_conversation.h"
#include "text/chat/members.h"
#include "text/chat/prompt_writer.h"
#include "text/chat/python_source.h"
#include "text/jinja/python_json.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kBos = "<｜begin▁of▁sentence｜>";
constexpr std::string_view kEos = "<｜end▁of▁sentence｜>";
constexpr std::string_view kSystem = "<｜System｜>";
constexpr std::string_view kUser = "<｜User｜>";
constexpr std::string_view kAssistant = "<｜Assistant｜>";
constexpr std::string_view kReminder = "<｜latest_reminder｜>";
constexpr std::string_view kDsml = "｜DSML｜";
constexpr std::string_view kBreak = "\n\n";

// What one release's encoder says.
struct Release {
  bool v41 = false;
  bool results_begin_turn = true;  // Tool results alone end the keeping of earlier reasoning.
  std::string block_tag, call_tag, argument_tag;
  std::string tools_passage, format_passage;
  std::string effort_passage;                  // V4.1's, which takes a number.
  std::map<std::string, std::string> efforts;  // For low, high and max: V4's text, V4.1's number.
  std::string default_effort;

  std::string Tools(const std::string& schemas) const {
    return FillPythonFields(tools_passage, {{"tool_schemas", schemas},
                                            {"dsml_token", std::string(kDsml)},
                                            {"tc_block_name", block_tag},
                                            {"tool_call_tag_name", call_tag},
                                            {"tool_parameter_tag_name", argument_tag},
                                            {"thinking_start_token", std::string(kThinkOpen)},
                                            {"thinking_end_token", std::string(kThinkClose)}});
  }

  std::string Format(const std::string& schema) const {
    return FillPythonFields(format_passage, {{"schema", schema}});
  }

  std::string Effort(const Json& effort) const {
    if (effort.is_number() && !v41) {
      throw FieldError("reasoning_effort",
                       "cannot be a number for this model. Give low, high or max.");
    }
    std::string level = TextOf(effort);
    if (level == "minimal") level = "low";
    if (level == "medium" || level == "xhigh") level = "high";
    const std::string value = effort.is_number()
                                  ? PythonJson(effort)
                                  : efforts.at(efforts.contains(level) ? level : default_effort);
    return v41 ? FillPythonFields(effort_passage, {{"budget", value}}) : value;
  }
};

Release ReadRelease(const PythonSource& source) {
  const auto has = [&](const std::string& name) { return source.constants.contains(name); };
  const auto constant = [&](const std::string& name) {
    if (!has(name)) throw InputError("it does not set {} to a plain string or number", name);
    return source.constants.at(name);
  };
  Release release;
  release.v41 = has("SYSTEM_SP_TOKEN");
  release.block_tag = constant("tool_calls_block_name");
  release.call_tag = release.v41 ? constant("tool_call_tag_name") : "invoke";
  release.argument_tag = release.v41 ? constant("tool_parameter_tag_name") : "parameter";
  release.tools_passage = constant("TOOLS_TEMPLATE");
  release.format_passage = constant("response_format_template");
  if (release.v41) release.effort_passage = constant("REASONING_EFFORT_TEMPLATE");
  if (release.v41 || has("DEFAULT_REASONING_EFFORT")) {
    const char* table = release.v41 ? "REASONING_EFFORT_MAPPINGS" : "REASONING_EFFORT_PROMPTS";
    for (const char* level : {"low", "high", "max"}) {
      release.efforts[level] = constant(fmt::format("{}[{}]", table, level));
    }
    release.default_effort = constant("DEFAULT_REASONING_EFFORT");
  } else {
    release.efforts = {{"low", ""}, {"high", ""}, {"max", constant("REASONING_EFFORT_MAX")}};
    release.default_effort = "high";
  }
  if (!release.efforts.contains(release.default_effort)) {
    throw InputError("its DEFAULT_REASONING_EFFORT is not low, high or max");
  }
  // No constant marks the encoder of the 1017 release, which looks inside the last user message.
  const auto search = source.functions.find("find_last_user_index");
  release.results_begin_turn = search == source.functions.end() ||
                               search->second.find("content_blocks") == std::string::npos;
  // So that an unknown placeholder shows now, and not at some request.
  release.Tools("");
  release.Format("");
  release.Effort(nullptr);
  return release;
}

// A message, or a run of user and tool messages.
struct Turn {
  std::string role;
  std::vector<const Json*> messages;
};

const std::string& RoleOf(const Json& message) { return TextOf(Member(message, "role")); }
const std::string& ContentOf(const Json& message) { return TextOf(Member(message, "content")); }
bool IsResult(const Json* message) { return RoleOf(*message) == "tool"; }

void AttachTools(Json& messages, Json tools) {
  if (tools.is_null()) return;
  auto system = std::find_if(messages.begin(), messages.end(),
                             [](const Json& message) { return RoleOf(message) == "system"; });
  if (system == messages.end()) {
    system = messages.insert(messages.begin(), Json::object({{"role", "system"}}));
  }
  (*system)["tools"] = std::move(tools);
}

// Results take the order of their calls, in the places that results had.
void SortResults(Turn& turn, const std::map<std::string, size_t>& place_of_call) {
  std::multimap<size_t, const Json*> sorted;
  for (const Json* message : turn.messages) {
    if (!IsResult(message)) continue;
    const auto place = place_of_call.find(TextOf(Member(*message, "tool_call_id")));
    sorted.emplace(place == place_of_call.end() ? 0 : place->second, message);
  }
  auto next = sorted.begin();
  for (const Json*& message : turn.messages) {
    if (IsResult(message)) message = (next++)->second;
  }
}

std::vector<Turn> TurnsOf(const Json& messages) {
  std::vector<Turn> turns;
  for (const Json& message : messages) {
    const std::string role = IsResult(&message) ? "user" : RoleOf(message);
    if (role != "user" || turns.empty() || turns.back().role != role) {
      turns.emplace_back().role = role;
    }
    turns.back().messages.push_back(&message);
  }
  std::map<std::string, size_t> place_of_call;
  for (Turn& turn : turns) {
    const Json& calls = Member(*turn.messages.front(), "tool_calls");
    if (!calls.empty()) place_of_call.clear();
    for (size_t i = 0; i < calls.size(); ++i) {
      const std::string& id = TextOf(Member(calls[i], "id"));
      if (!id.empty()) place_of_call[id] = i;
    }
    SortResults(turn, place_of_call);
  }
  return turns;
}

class DeepseekWriter : public PromptWriter {
 public:
  explicit DeepseekWriter(Release release) : release_(std::move(release)) {
    style_.arguments = MessageStyle::Arguments::kWrappedObject;
    style_.part_separator = kBreak;
    style_.knows_role = [v41 = release_.v41](std::string_view role) {
      return role == "latest_reminder" || (role == "developer" && !v41);
    };
  }

  std::string Write(const Conversation& conversation, ReplyMarkup& reply) const override {
    CheckedConversation checked = CheckConversation(conversation, style_);
    if (checked.continue_final_message && RoleOf(checked.messages.back()) != "assistant") {
      throw FieldError("continue_final_message", "needs the last message to be the assistant's.");
    }
    AttachTools(checked.messages, std::move(checked.tools));
    const bool thinking = checked.thinking.value_or(true);
    std::vector<Turn> turns = TurnsOf(checked.messages);
    const bool keep = !checked.kwargs.value("drop_thinking", true) ||
                      std::ranges::any_of(turns, [](const Turn& turn) {
                        return turn.role != "user" && !Member(*turn.messages[0], "tools").empty();
                      });
    if (thinking && !keep) {
      const auto last = turns.begin() + LastQuestion(turns);
      turns.erase(std::remove_if(turns.begin(), last,
                                 [](const Turn& turn) { return turn.role == "developer"; }),
                  last);
    }
    // The first turn whose reasoning is shown, or that is answered with reasoning.
    const size_t shown_from = keep ? 0 : LastQuestion(turns);

    std::string prompt(kBos);
    if (release_.v41 && (thinking || turns.front().role == "system")) prompt += kSystem;
    if (thinking) prompt += release_.Effort(checked.effort);
    for (size_t i = 0; i < turns.size(); ++i) {
      const bool reasons = thinking && i >= shown_from;
      const bool last = i + 1 == turns.size();
      AppendTurn(turns[i], i, reasons, prompt);
      if (turns[i].role == "assistant" && !(last && checked.continue_final_message)) prompt += kEos;
      const bool header =
          last ? checked.add_generation_prompt && turns[i].role != "latest_reminder"
               : IsQuestion(turns[i], i) &&
                     (turns[i + 1].role == "assistant" || turns[i + 1].role == "latest_reminder");
      if (header) prompt.append(kAssistant).append(reasons ? kThinkOpen : kThinkClose);
    }
    reply.calls = &DsmlCalls();
    if (thinking && checked.add_generation_prompt) reply.reasoning = ReplyMarkup::Reasoning::kOpen;
    return prompt;
  }

 private:
  bool IsQuestion(const Turn& turn, size_t index) const {
    return turn.role == "user" || turn.role == "developer" ||
           (release_.v41 && turn.role == "system" && index > 0);
  }

  // 0 if there is none.
  size_t LastQuestion(const std::vector<Turn>& turns) const {
    for (size_t i = turns.size() - 1; i > 0; --i) {
      if (IsQuestion(turns[i], i) &&
          (release_.results_begin_turn || !std::ranges::all_of(turns[i].messages, IsResult))) {
        return i;
      }
    }
    return 0;
  }

  void AppendTurn(const Turn& turn, size_t index, bool reasons, std::string& prompt) const {
    const Json& first = *turn.messages.front();
    if (turn.role == "assistant") {
      if (reasons) prompt.append(TextOf(Member(first, "reasoning_content"))).append(kThinkClose);
      prompt += ContentOf(first);
      AppendCalls(Member(first, "tool_calls"), prompt);
    } else if (turn.role == "user") {
      for (const Json* message : turn.messages) {
        prompt += message == &first ? kUser : kBreak;
        prompt += IsResult(message)
                      ? fmt::format("<tool_result>{}</tool_result>", ContentOf(*message))
                      : ContentOf(*message);
      }
    } else if (turn.role == "latest_reminder") {
      prompt.append(kReminder).append(ContentOf(first));
    } else {
      if (IsQuestion(turn, index)) prompt += turn.role == "developer" ? kUser : kSystem;
      AppendInstructions(first, prompt);
    }
  }

  void AppendInstructions(const Json& message, std::string& prompt) const {
    prompt += ContentOf(message);
    std::string schemas;
    for (const Json& tool : Member(message, "tools")) {
      if (!schemas.empty()) schemas += '\n';
      schemas += PythonJson(Member(tool, "function"));
    }
    if (!schemas.empty()) prompt.append(kBreak).append(release_.Tools(schemas));
    const Json& format = Member(message, "response_format");
    if (!format.empty()) prompt.append(kBreak).append(release_.Format(PythonJson(format)));
  }

  void AppendCalls(const Json& calls, std::string& prompt) const {
    if (calls.empty()) return;
    prompt += fmt::format("\n\n<{}{}>\n", kDsml, release_.block_tag);
    for (const Json& call : calls) {
      const Json& function = Member(call, "function");
      prompt += fmt::format("<{}{} name=\"{}\">\n", kDsml, release_.call_tag,
                            TextOf(Member(function, "name")));
      const Json& arguments = Member(function, "arguments");
      if (arguments.empty()) prompt += '\n';
      for (const auto& [key, value] : arguments.items()) {
        prompt += fmt::format("<{0}{1} name=\"{2}\" string=\"{3}\">{4}</{0}{1}>\n", kDsml,
                              release_.argument_tag, key, value.is_string(),
                              value.is_string() ? TextOf(value) : PythonJson(value));
      }
      prompt += fmt::format("</{}{}>\n", kDsml, release_.call_tag);
    }
    prompt += fmt::format("</{}{}>", kDsml, release_.block_tag);
  }

  Release release_;
  MessageStyle style_;
};

}  // namespace

std::unique_ptr<const PromptWriter> LoadDeepseekWriter(const std::filesystem::path& folder) {
  for (const char* name : {kDeepseekV4EncoderFile, kDeepseekV41EncoderFile}) {
    const std::filesystem::path path = MetadataFile(folder, name);
    if (std::error_code ignored; !exists(path, ignored)) continue;
    const std::string text = ReadFile(path, kMiB);
    RefuseLfsPointer(text, path);
    const PythonSource source = ReadPythonSource(text);
    try {
      return std::make_unique<const DeepseekWriter>(ReadRelease(source));
    } catch (const InputError& error) {
      throw InputError("{} is not an encoder that Ringlet can follow: {}.", path.string(),
                       error.what());
    }
  }
  return nullptr;
}

}  // namespace ringlet::text
