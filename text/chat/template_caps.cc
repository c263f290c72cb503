#include "text/chat/template_caps.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "text/chat/efforts.h"
#include "text/chat/reply_tags.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using SampleMessages = std::vector<Json>;

Json SampleMessage(std::string_view role, std::string_view content) {
  return Json::object({{"role", role}, {"content", content}});
}

Json SampleTools() {
  return Json::parse(R"([{"type": "function", "function": {"name": "sample_tool",
      "description": "d", "parameters": {"type": "object", "required": ["k"],
      "properties": {"k": {"type": "string", "description": "d"}}}}}])");
}

// Some templates insist on ids of nine characters.
std::string SampleId(int call) { return "sample00" + std::to_string(call); }

class Sampler {
 public:
  explicit Sampler(const SampleRenderer& render) : render_(render) {
    style.knows_role = [](const std::string&) { return true; };
  }

  // A template named tool_use may fail without tools.
  std::optional<std::string> Render(const SampleMessages& messages, const Json& tools) const {
    std::optional prompt =
        render_(CheckConversation({.messages = messages, .tools = tools}, style));
    return prompt || !tools.is_null() ? prompt : Render(messages, SampleTools());
  }

  bool Shows(std::initializer_list<std::string_view> words, const SampleMessages& messages,
             const Json& tools = nullptr) const {
    const std::string prompt = Render(messages, tools).value_or("");
    // An object that is printed as Python prints it is not written.
    return prompt.find("{'sample_key") == std::string::npos &&
           std::ranges::all_of(words, [&](std::string_view word) {
             return prompt.find(word) != std::string::npos;
           });
  }

  MessageStyle style;

 private:
  const SampleRenderer& render_;
};

// `messages`, then an answer with so many calls, and their results.
SampleMessages WithSampleCalls(SampleMessages messages, int count, std::string_view content = "") {
  Json answer = SampleMessage("assistant", content);
  for (int i = 0; i < count; ++i) {
    const Json arguments = Json::object({{"sample_key" + std::to_string(i), "v"}});
    answer["tool_calls"].push_back(
        {{"id", SampleId(i)}, {"function", {{"name", "sample_tool"}, {"arguments", arguments}}}});
  }
  messages.push_back(std::move(answer));
  for (int i = 0; i < std::max(count, 1); ++i) {
    messages.push_back(SampleMessage("tool", "sample_result"));
    messages.back()["tool_call_id"] = SampleId(i);
  }
  return messages;
}

// Leaves the sampler in the first style in which a call comes through.
bool ChooseCallStyle(Sampler& sampler, const SampleMessages& messages, const Json& tools) {
  for (const bool null_beside_calls : {false, true}) {
    for (const ArgumentStyle arguments : {ArgumentStyle::kObject, ArgumentStyle::kText}) {
      sampler.style.arguments = arguments;
      sampler.style.null_beside_calls = null_beside_calls;
      if (sampler.Shows({"sample_key0"}, messages, tools)) return true;
    }
  }
  return false;
}

void ProbeCalls(Sampler& sampler, const SampleMessages& opening, TemplateCaps& caps) {
  const Json tools = SampleTools();
  caps.calls = ChooseCallStyle(sampler, WithSampleCalls(opening, 1), tools);
  caps.results = sampler.Shows({"sample_result"},
                               WithSampleCalls(opening, caps.calls, caps.calls ? "" : "a"), tools);
  if (!caps.calls) return;
  caps.arguments = sampler.style.arguments;
  caps.null_beside_calls = sampler.style.null_beside_calls;
  caps.parallel_calls =
      sampler.Shows({"sample_key0", "sample_key1"}, WithSampleCalls(opening, 2), tools);
  caps.content_beside_calls = sampler.Shows({"sample_key0", "sample_answer"},
                                            WithSampleCalls(opening, 1, "sample_answer"), tools);
  SampleMessages unasked;
  if (caps.first_system) unasked.push_back(SampleMessage("system", "s"));
  unasked = WithSampleCalls(std::move(unasked), 1);
  unasked.push_back(SampleMessage("assistant", "a"));
  unasked.push_back(SampleMessage("user", "u"));
  caps.calls_before_question = sampler.Shows({"sample_key0"}, unasked, tools);
}

// False if reasoning in the content gets a second pair of tags.
bool ReadsInlineReasoning(const Sampler& sampler, SampleMessages messages) {
  const auto closes = [&] {
    const std::string prompt = sampler.Render(messages, nullptr).value_or("");
    int count = 0;
    for (size_t at = 0; (at = prompt.find(kThinkClose, at)) != std::string::npos; ++at) ++count;
    return count;
  };
  messages.push_back(SampleMessage("assistant", "<think>sample_thought</think>a"));
  const int in_content = closes();
  messages.back()["content"] = "a";
  messages.back()["reasoning_content"] = "sample_thought";
  return in_content <= closes() || !sampler.Shows({"sample_thought"}, messages);
}

}  // namespace

TemplateEfforts ProbeEfforts(const SampleRenderer& render,
                             const std::function<bool(std::string_view)>& quotes) {
  CheckedConversation sample = CheckConversation(
      {.messages = Json::array({SampleMessage("user", "u")}), .thinking = true}, {});
  const auto prompt_for = [&](Json effort) {
    sample.effort = std::move(effort);
    return render(sample);
  };
  const std::optional<std::string> fallback = prompt_for("sample_effort");
  TemplateEfforts efforts;
  std::set<std::string_view> defaults;
  for (const EffortWord& each : kEffortWords) {
    const std::optional<std::string> prompt = prompt_for(each.word);
    if (prompt && prompt != fallback) efforts.words.insert(each.word);
    if (prompt && prompt == fallback && quotes(each.word)) defaults.insert(each.word);
  }
  // Unless the default has a name, any word that falls to it may be the one that is meant to.
  if (fallback && (defaults.empty() || efforts.words.empty())) return {};
  efforts.words.merge(defaults);
  const std::optional<std::string> numbered = prompt_for(1);
  efforts.numbers = numbered && numbered != fallback;
  return efforts;
}

RolePlaces ProbeRole(const SampleRenderer& render, const std::string& role) {
  const Sampler sampler(render);
  const Json sample = SampleMessage(role, "sample_role");
  const Json user = SampleMessage("user", "u"), answer = SampleMessage("assistant", "a");
  const auto shows = [&](const SampleMessages& messages) {
    return sampler.Shows({"sample_role"}, messages);
  };
  return {shows({sample, user}),
          shows({user, answer, sample, user}) || shows({user, answer, sample})};
}

TemplateCaps ProbeTemplate(const SampleRenderer& render) {
  Sampler sampler(render);
  const Json user = SampleMessage("user", "sample_user"), answer = SampleMessage("assistant", "a");
  const Json system = SampleMessage("system", "sample_system");
  const Json later = SampleMessage("system", "sample_later");
  SampleMessages opening(1, user);
  if (!sampler.Render(opening, nullptr)) opening = {system, user};
  if (!sampler.Render(opening, nullptr)) return {};

  TemplateCaps caps;
  caps.user = sampler.Shows({"sample_user"}, opening);
  caps.first_system = sampler.Shows({"sample_system"}, {system, user});
  caps.system_without_question = sampler.Shows({"sample_system"}, {system, user, answer});
  caps.without_user = !caps.first_system || sampler.Render(SampleMessages(1, system), nullptr);
  caps.inline_reasoning = ReadsInlineReasoning(sampler, opening);
  const auto shows_both = [&](const SampleMessages& messages) {
    return sampler.Shows({"sample_system", "sample_later"}, messages);
  };
  caps.later_system = shows_both({system, later, user}) &&
                      shows_both({system, user, answer, later, user}) &&
                      shows_both({system, user, later}) &&
                      sampler.Shows({"sample_later"}, {user, answer, later, user});
  caps.tools_without_system =
      sampler.Shows({"sample_tool"}, SampleMessages(1, user), SampleTools());
  caps.tools_with_system = sampler.Shows({"sample_tool"}, {system, user}, SampleTools());
  Json with_tools = later;
  with_tools["tools"] = SampleTools();
  // Its own name, since the request gets the sample tools too if the template needs some.
  with_tools["tools"][0]["function"]["name"] = "sample_inner";
  caps.tools_in_message = sampler.Shows({"sample_inner", "sample_later"}, {with_tools, user});
  SampleMessages named = opening;
  if (named.size() == 1 && caps.first_system) named.insert(named.begin(), system);
  named.insert(named.end(), {answer, user});
  for (Json& message : named) message["name"] = "sample_name_" + RoleOf(message);
  for (const std::string role : {"system", "user", "assistant"}) {
    if (sampler.Shows({"sample_name_" + role}, named)) caps.named_roles.insert(role);
  }
  ProbeCalls(sampler, opening, caps);
  return caps;
}

}  // namespace ringlet::text
