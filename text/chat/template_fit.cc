#include "text/chat/template_fit.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/field_error.h"
#include "text/chat/spaces.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using Messages = Json::array_t;

bool IsSystem(const Json& message) { return RoleOf(message) == "system"; }

void AddParagraph(Json& message, std::string_view text) {
  auto& content = message["content"].get_ref<std::string&>();
  if (!content.empty() && !text.empty()) content += "\n\n";
  content += text;
}

void GatherTools(Messages& messages, Json& tools) {
  for (Json& message : messages) {
    if (!message.contains("tools")) continue;
    for (Json& tool : message["tools"]) tools.push_back(std::move(tool));
    message.erase("tools");
  }
}

void MergeSystemMessages(Messages& messages) {
  const auto rest = std::stable_partition(messages.begin(), messages.end(), IsSystem);
  if (rest == messages.begin()) return;
  for (auto later = messages.begin() + 1; later != rest; ++later) {
    AddParagraph(messages.front(), ContentOf(*later));
  }
  messages.erase(messages.begin() + 1, rest);
}

// Templates without a role tend to insist that user and assistant take turns.
void GiveToUser(Messages& messages, std::string_view role) {
  Messages merged;
  bool gathering = false;  // The last of `merged` holds a message of `role`.
  for (Json& message : messages) {
    const bool given = RoleOf(message) == role;
    if (given) message["role"] = "user";
    if ((given || gathering) && RoleOf(message) == "user" && !merged.empty() &&
        RoleOf(merged.back()) == "user") {
      AddParagraph(merged.back(), ContentOf(message));
      gathering = true;
    } else {
      merged.push_back(std::move(message));
      gathering = given;
    }
  }
  messages = std::move(merged);
}

Json MessageOfCalls(Json calls, const TemplateCaps& caps) {
  return Json::object({{"role", "assistant"},
                       {"content", caps.null_beside_calls ? Json() : Json("")},
                       {"tool_calls", std::move(calls)}});
}

void SeparateContent(Messages& messages, const TemplateCaps& caps) {
  Messages separated;
  for (Json& message : messages) {
    Json& kept = separated.emplace_back(std::move(message));
    if (!kept.contains("tool_calls")) continue;
    if (Trim(ContentOf(kept)).empty()) {
      if (caps.null_beside_calls) kept["content"] = nullptr;
      continue;
    }
    Json calls = std::move(kept["tool_calls"]);
    kept.erase("tool_calls");
    separated.push_back(MessageOfCalls(std::move(calls), caps));
  }
  messages = std::move(separated);
}

// Each call gets a message, followed by its result: that with its id, or else that in its place.
void SeparateCalls(Messages& messages, const TemplateCaps& caps) {
  Messages separated;
  for (auto next = messages.begin(); next != messages.end();) {
    Json& first = separated.emplace_back(std::move(*next++));
    if (Member(first, "tool_calls").size() < 2) continue;
    const Json calls = std::exchange(first["tool_calls"], Json::array());
    first["tool_calls"].push_back(calls[0]);
    std::map<std::string, size_t> place_of_id;
    for (size_t i = 0; i < calls.size(); ++i) place_of_id[TextOf(Member(calls[i], "id"))] = i;
    place_of_id.erase("");
    std::vector<Messages> results(calls.size());
    for (size_t i = 0; next != messages.end() && RoleOf(*next) == "tool"; ++i, ++next) {
      const auto place = place_of_id.find(TextOf(Member(*next, "tool_call_id")));
      results[place != place_of_id.end() ? place->second : std::min(i, calls.size() - 1)].push_back(
          std::move(*next));
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      if (i > 0) separated.push_back(MessageOfCalls(Json::array({calls[i]}), caps));
      std::ranges::move(results[i], std::back_inserter(separated));
    }
  }
  messages = std::move(separated);
}

void OpenWithUser(Messages& messages) {
  messages.insert(std::find_if_not(messages.begin(), messages.end(), IsSystem),
                  Json::object({{"role", "user"}, {"content", ""}}));
}

bool OpensWithAnswer(const Messages& messages) {
  const auto first = std::find_if_not(messages.begin(), messages.end(), IsSystem);
  return first != messages.end() && (RoleOf(*first) == "assistant" || RoleOf(*first) == "tool");
}

}  // namespace

bool FitToTemplate(const TemplateCaps& caps, CheckedConversation& checked) {
  auto& messages = checked.messages.get_ref<Messages&>();
  const auto last = std::find_if_not(messages.rbegin(), messages.rend(), IsSystem);
  const bool asks = last == messages.rend() || RoleOf(*last) == "user";
  const bool writes_system = caps.first_system && (asks || caps.system_without_question);
  if (!caps.tools_in_message || !caps.later_system || !writes_system) {
    GatherTools(messages, checked.tools);
  }
  if (!writes_system) {
    GiveToUser(messages, "system");
  } else if (!caps.later_system) {
    if (checked.continue_final_message && IsSystem(messages.back()) && messages.size() > 1) {
      throw FieldError("continue_final_message", "cannot continue a later system message.");
    }
    MergeSystemMessages(messages);
  }
  const bool writes_tools =
      IsSystem(messages.front()) ? caps.tools_with_system : caps.tools_without_system;
  if (!caps.content_beside_calls) SeparateContent(messages, caps);
  if (!caps.parallel_calls) SeparateCalls(messages, caps);
  if (!caps.results) GiveToUser(messages, "tool");
  const auto is_user = [](const Json& message) { return RoleOf(message) == "user"; };
  if ((!caps.calls_before_question && !checked.tools.empty() && OpensWithAnswer(messages)) ||
      (!caps.without_user && std::ranges::none_of(messages, is_user))) {
    OpenWithUser(messages);
  }
  return writes_tools || checked.tools.empty();
}

}  // namespace ringlet::text
