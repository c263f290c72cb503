// Writes prompts with a Jinja template, called as transformers calls it.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "core/field_error.h"
#include "text/chat/efforts.h"
#include "text/chat/field_checks.h"
#include "text/chat/generic_tools.h"
#include "text/chat/inline_reasoning.h"
#include "text/chat/prompt_writer.h"
#include "text/chat/published_templates.h"
#include "text/chat/speakers.h"
#include "text/chat/template_fit.h"
#include "text/jinja/template.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using Reasoning = ReplyMarkup::Reasoning;

// Marks the end of a message that is to be continued. The space shows whether the template trims.
constexpr std::string_view kContinueHere = "RINGLET_CONTINUES_HERE ";

bool Mentions(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

MarkedText WithReasoningTags(std::string_view content, const InlineReasoning& tags) {
  MarkedText marked;
  for (const auto& [at, tag] : {std::pair(tags.open, kThinkOpen), {tags.close, kThinkClose}}) {
    if (at == std::string_view::npos) continue;
    marked.AppendText(content.substr(marked.text().size(), at - marked.text().size()));
    marked.AppendTrusted(tag);
  }
  marked.AppendText(content.substr(marked.text().size()));
  return marked;
}

Reasoning ReasoningAfter(const MarkedText& prompt, const ReplyTags& tags) {
  const std::string_view text = TrimEnd(prompt.text());
  const auto ends_with = [&](std::string_view tag) {
    return text.ends_with(tag) && prompt.IsTrusted(text.substr(text.size() - tag.size()));
  };
  if (ends_with(tags.think_open)) return Reasoning::kOpen;
  const bool closed = ends_with(tags.framed() ? tags.answer_open : tags.think_close);
  return closed ? Reasoning::kNone : Reasoning::kMayOpen;
}

// For a template with no switch, such as MiniMax-M2's. The reasoning is left empty, in the form
// that templates with a switch give it.
void CloseReasoning(MarkedText& prompt, const ReplyTags& tags) {
  const std::string_view newline = prompt.text().ends_with('\n') ? "\n" : "";
  prompt.AppendTrusted(fmt::format("{0}{1}{0}{0}{2}", newline, tags.think_close, tags.answer_open));
}

bool OffersTools(const Conversation& conversation) {
  const auto has_tools = [](const Json& message) { return !Member(message, "tools").empty(); };
  return conversation.offer_tools &&
         (!conversation.tools.empty() ||
          std::any_of(conversation.messages.begin(), conversation.messages.end(), has_tools));
}

class OneTemplate {
 public:
  OneTemplate(const TemplateSource& source, const PublishedTemplates& published)
      : source_(source.text),
        template_(source.text, source.origin),
        special_tokens_(published.special_tokens),
        reasons_(Mentions(source_, kThinkClose) || Mentions(source_, kThinkOpen) ||
                 Mentions(published.added_tokens, kThinkOpen)),
        calls_(RecognizeCalls(source_)),
        render_sample_(std::bind_front(&OneTemplate::RenderSample, this)) {
    if (calls_ == nullptr) calls_ = RecognizeCalls(published.added_tokens);
    if (calls_ == &KimiCalls()) tags_ = &kKimiTags;
    caps_ = ProbeTemplate(render_sample_);
    if (Mentions(source_, "reasoning_effort")) {
      efforts_ = ProbeEfforts(render_sample_, std::bind_front(&OneTemplate::Quotes, this));
    }
    if (!caps_.user) {
      throw InputError("{} is no usable chat template: it leaves out the user's message.",
                       source.origin);
    }
    style_.arguments = caps_.arguments;
    style_.null_beside_calls = caps_.null_beside_calls;
    style_.knows_role = std::bind_front(&OneTemplate::KnowsRole, this);
  }
  OneTemplate(const OneTemplate&) = delete;
  OneTemplate& operator=(const OneTemplate&) = delete;

  MarkedText Write(const Conversation& conversation, const Tokenizer& tokenizer,
                   const ReserveMemory& reserve, ReplyMarkup& reply) const {
    CheckedConversation checked = CheckConversation(conversation, style_);
    if (!Mentions(source_, "response_format")) {
      for (size_t i = 0; i < checked.messages.size(); ++i) {
        RequireAbsent(checked.messages[i], ItemPath("messages", i), "response_format",
                      "Ask for the format in the content.");
      }
    }
    reply.tags = tags_;
    reply.calls = calls_;
    reply.tools = OfferedTools(checked);

    const bool continues = checked.continue_final_message;
    const bool begun = continues && !ContentOf(checked.messages.back()).empty();
    reply.amid_answer = begun;
    InlineReasoning tags;
    if (!Fit(checked, caps_, tags) || (calls_ == nullptr && !reply.tools.empty())) {
      reply.calls = &GenericCalls();
      MessageStyle style = style_;
      style.arguments = ArgumentStyle::kObject;
      checked = CheckConversation(conversation, style);
      SpellOutTools(checked);
      TemplateCaps caps = caps_;
      caps.results = false;
      Fit(checked, caps, tags);
    }
    if (!checked.effort.is_null() && !(checked.effort.is_number() && efforts_.numbers)) {
      checked.effort = NearestEffort(checked.effort, efforts_.words);
    }
    const bool may_think = checked.thinking.value_or(true);
    const auto has_control_token = [&](std::string_view text) {
      return !tokenizer.ControlTokensIn(text).empty();
    };
    MarkedText prompt = Render(std::move(checked), has_control_token, reserve);
    if (continues) CutForContinuing(prompt);

    if ((reasons_ || tags_->framed()) && !begun) {
      if (!may_think && ReasoningAfter(prompt, *tags_) == Reasoning::kOpen) {
        CloseReasoning(prompt, *tags_);
      }
      reply.reasoning = ReasoningAfter(prompt, *tags_);
      reply.follows_tag = reply.reasoning == Reasoning::kOpen && !tags_->framed();
    } else if (reasons_ && tags.opens() && !tags.closes()) {
      reply.reasoning = Reasoning::kOpen;
      reply.amid_answer = false;
    }
    return prompt;
  }

 private:
  // As FitToTemplate. `tags` become those of the last message.
  static bool Fit(CheckedConversation& checked, const TemplateCaps& caps, InlineReasoning& tags) {
    LabelSpeakers(checked.messages,
                  [&](const std::string& role) { return caps.named_roles.contains(role); });
    for (Json& message : checked.messages) {
      if (!caps.inline_reasoning) MoveInlineReasoning(message, /*may_stay_open=*/false);
    }
    Json& last = checked.messages.back();
    tags = FindInlineReasoning(last);
    if (checked.continue_final_message) last["content"].get_ref<std::string&>() += kContinueHere;
    return FitToTemplate(caps, checked);
  }

  bool Quotes(std::string_view word) const {
    return Mentions(source_, fmt::format("'{}'", word)) ||
           Mentions(source_, fmt::format("\"{}\"", word));
  }

  // A role is trusted, since some templates make a token of it. So it must be a plain word.
  bool KnowsRole(const std::string& role) const {
    const auto is_letter = [](char c) { return c == '_' || (c >= 'a' && c <= 'z'); };
    if (!std::ranges::all_of(role, is_letter) || !Quotes(role)) return false;
    const RolePlaces places = ProbeRole(render_sample_, role);
    // Where it would be skipped, `developer` can be written as `system` instead.
    return role == "developer" ? places.first && places.later : places.first || places.later;
  }

  std::optional<std::string> RenderSample(CheckedConversation sample) const {
    try {
      return Render(std::move(sample), nullptr, nullptr).text();
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  MarkedText Render(CheckedConversation checked,
                    std::function<bool(std::string_view)> has_control_token,
                    const ReserveMemory& reserve) const {
    Json variables = Json::object({{"documents", nullptr}});
    for (const auto& [name, token] : special_tokens_) variables[name] = token;
    variables.update(checked.kwargs);
    if (checked.thinking) {
      variables["thinking"] = *checked.thinking;
      variables["enable_thinking"] = *checked.thinking;
    }
    if (!checked.effort.is_null()) variables["reasoning_effort"] = checked.effort;
    variables["add_generation_prompt"] = checked.add_generation_prompt;
    variables["tools"] = std::move(checked.tools);
    variables["messages"] = std::move(checked.messages);

    jinja::Trust trust{.has_control_token = std::move(has_control_token)};
    for (const auto& [name, token] : special_tokens_) {
      if (variables[name] == token) TrustWhole(variables[name], trust);
    }
    TrustWhole(Member(variables, "reasoning_effort"), trust);
    for (Json& message : variables["messages"]) MarkMessage(message, trust);
    return template_.Render(variables, trust, reserve);
  }

  static void TrustWhole(const Json& value, jinja::Trust& trust) {
    if (value.is_string()) trust.strings[&value] = MarkedText::Trusted(TextOf(value));
  }

  // Calls that the template does not write go into the content, as the model wrote them.
  void MarkMessage(Json& message, jinja::Trust& trust) const {
    const InlineReasoning tags = FindInlineReasoning(message, kContinueHere);
    const bool spells_calls = !caps_.calls && message.contains("tool_calls");
    if (tags.opens() || tags.closes() || spells_calls) {
      MarkedText content = WithReasoningTags(ContentOf(message), tags);
      if (spells_calls) {
        WriteCalls(calls_, message["tool_calls"], content);
        message.erase("tool_calls");
      }
      message["content"] = content.text();
      trust.strings[&message["content"]] = std::move(content);
    }
    TrustWhole(message["role"], trust);
  }

  static void CutForContinuing(MarkedText& prompt) {
    const std::string_view text = prompt.text();
    const size_t end = text.rfind(TrimEnd(kContinueHere));
    if (end == std::string_view::npos) {
      throw FieldError("continue_final_message",
                       "cannot be honoured: the chat template leaves out the last message.");
    }
    const bool trims = !text.substr(end).starts_with(kContinueHere);
    prompt.Truncate(trims ? TrimEnd(text.substr(0, end)).size() : end);
  }

  std::string source_;
  jinja::Template template_;
  std::map<std::string, std::string> special_tokens_;
  bool reasons_;
  const CallGrammar* calls_;
  const ReplyTags* tags_ = &kThinkTags;
  SampleRenderer render_sample_;
  TemplateEfforts efforts_;
  TemplateCaps caps_;  // While it is being probed, it says that everything is written.
  MessageStyle style_;
};

class TemplateWriter : public PromptWriter {
 public:
  explicit TemplateWriter(const PublishedTemplates& published)
      : default_(published.templates.at("default"), published) {
    const auto tool_use = published.templates.find("tool_use");
    if (tool_use != published.templates.end()) tool_use_.emplace(tool_use->second, published);
  }

  MarkedText Write(const Conversation& conversation, const Tokenizer& tokenizer,
                   const ReserveMemory& reserve, ReplyMarkup& reply) const override {
    const bool with_tools = tool_use_ && OffersTools(conversation);
    return (with_tools ? *tool_use_ : default_).Write(conversation, tokenizer, reserve, reply);
  }

 private:
  OneTemplate default_;
  std::optional<OneTemplate> tool_use_;
};

}  // namespace

std::unique_ptr<const PromptWriter> LoadTemplateWriter(const std::filesystem::path& folder,
                                                       const std::string& replacement) {
  const PublishedTemplates published = PublishedTemplates::Read(folder, replacement);
  if (!published.templates.contains("default")) return nullptr;
  return std::make_unique<const TemplateWriter>(published);
}

}  // namespace ringlet::text
