#include "text/grammar/reply_grammar.h"

#include <algorithm>
#include <set>

#include "core/field_error.h"
#include "core/units.h"
#include "text/chat/attributes.h"
#include "text/chat/checked_tools.h"
#include "text/chat/field_checks.h"
#include "text/chat/members.h"
#include "text/chat/reply_markup.h"
#include "text/grammar/compiler.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_writer.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using FormatKind = OutputFormat::Kind;

const Expr kNewlines = R"("\n"{0,2})";

// The reader takes a control token for markup, and never text that spells one.
Expr Markup(std::string_view text, const Tokenizer& tokenizer) {
  std::vector<Expr> elements;
  for (const int32_t id : tokenizer.ControlTokensIn(text)) {
    const size_t at = text.find(tokenizer.TokenBytes(id));
    if (at > 0) elements.push_back(Literal(text.substr(0, at)));
    elements.push_back(fmt::format("Token({})", id));
    text.remove_prefix(at + tokenizer.TokenBytes(id).size());
  }
  if (!text.empty()) elements.push_back(Literal(text));
  return Sequence(elements);
}

// Those of `markers` that ordinary tokens can make.
std::vector<std::string> Spellable(std::vector<std::string> markers, const Tokenizer& tokenizer) {
  std::erase_if(markers,
                [&](const auto& each) { return !tokenizer.ControlTokensIn(each).empty(); });
  return markers;
}

std::string LeadOf(const ReplySyntax& syntax, const Tokenizer& tokenizer) {
  if (!syntax || syntax->reasoning == ReplyMarkup::Reasoning::kNone) return {};
  Ebnf ebnf;
  const ReplyTags& tags = *syntax->tags;
  const Expr text = ebnf.Rule(FreeText(Spellable({std::string(tags.think_close)}, tokenizer)));
  std::vector<Expr> starts;
  for (const std::string& start : tags.FalseStarts()) starts.push_back(Markup(start, tokenizer));
  const Expr rest = Sequence({text, starts.empty() ? kEpsilon : ebnf.Rule(AnyOf(starts)) + "*",
                              Markup(tags.think_close, tokenizer),
                              tags.framed() ? Markup(tags.answer_open, tokenizer) : kNewlines});
  return std::move(ebnf).Finish(
      syntax->reasoning == ReplyMarkup::Reasoning::kOpen
          ? rest
          : AnyOf({kEpsilon, Sequence({Markup(tags.think_open, tokenizer), rest})}));
}

// What follows the grammar of the content, if the reply has tags there.
std::string TailOf(const ReplySyntax& syntax, const Tokenizer& tokenizer) {
  if (!syntax || !syntax->tags->framed()) return {};
  return kGrammarJoint + Ebnf().Finish(Sequence({Markup(syntax->tags->answer_close, tokenizer),
                                                 Markup(syntax->tags->turn_close, tokenizer)}));
}

void CheckFormatSize(size_t bytes) {
  if (bytes > kMaxFormatBytes)
    throw Unenforceable("has more than {}. Shorten it.", FormatBytes(kMaxFormatBytes));
}

template <class Write>
auto BlamingField(const std::string& field, const Write& write) {
  try {
    return write();
  } catch (const Unenforceable& error) {
    throw FieldError(field, "{}", error.what());
  }
}

std::string ContentGrammar(const OutputFormat& format) {
  size_t bytes = format.schema.dump().size();
  for (const std::string& text : format.texts) bytes += 1 + text.size();
  CheckFormatSize(bytes);
  Ebnf ebnf;
  std::vector<Expr> roots;
  if (format.kind == FormatKind::kJson)
    roots.push_back(SchemaWriter(ebnf, format.compact).Value(format.schema));
  for (const std::string& text : format.texts) {
    if (format.kind == FormatKind::kGrammar) return text;
    roots.push_back(format.kind == FormatKind::kRegex
                        ? WritePattern(ebnf, Pattern::Parse(text), {}, kEpsilon)
                        : Literal(text));
  }
  if (AnyOf(roots).empty()) throw Unenforceable("allows no text. Correct it.");
  return std::move(ebnf).Finish(AnyOf(roots));
}

struct OfferedTool {
  std::string field;
  Json function;

  const std::string& name() const { return TextOf(Member(function, "name")); }
  bool strict() const { return Member(function, "strict") == true; }
};

std::vector<OfferedTool> ToolsOf(const Conversation& conversation) {
  std::vector<OfferedTool> offered;
  const auto add = [&](Json tools, const std::string& field) {
    CheckTools(tools, field);
    for (size_t i = 0; i < tools.size(); ++i) {
      Json& function = tools[i]["function"];
      if (Member(tools[i], "strict") == true) function["strict"] = true;
      if (function["parameters"].is_null())
        function["parameters"] = {{"properties", Json::object()}};
      offered.push_back({ItemPath(field, i), std::move(function)});
    }
  };
  add(conversation.tools, "tools");
  for (size_t i = 0; i < conversation.messages.size(); ++i)
    add(Member(conversation.messages[i], "tools"), ItemPath("messages", i) + ".tools");
  return offered;
}

class CallsWriter {
 public:
  CallsWriter(const ReplyMarkup& markup, const Tokenizer& tokenizer)
      : grammar_(*markup.calls),
        spelling_(grammar_.spelling),
        types_(markup.tools),
        frame_(*markup.tags),
        tokenizer_(tokenizer) {
    if (!spelling_.tags) return;
    const auto is_value = [](const CallGrammar::State& state) {
      return state.text == CallGrammar::Text::kString || state.text == CallGrammar::Text::kTyped;
    };
    std::set<std::string> ends;
    for (const CallGrammar::State& state : grammar_.states) {
      for (const CallGrammar::Exit& exit : state.exits) {
        if (is_value(state)) ends.insert(exit.marker);
      }
    }
    const auto open = [this, tags = *spelling_.tags](const std::string& name,
                                                     std::string_view type) {
      return Named(tags.open, name,
                   type == "string" ? tags.before_string
                                    : tags.before_json + std::string(type) + tags.after_type);
    };
    tags_ = {open, Mark(spelling_.tags->close), Spellable({ends.begin(), ends.end()}, tokenizer)};
    tags_->names_types = !spelling_.tags->after_type.empty();
  }

  // With `may_talk`, text may come before the calls, or instead.
  std::string Write(const std::vector<OfferedTool>& tools, bool several, bool may_talk) && {
    std::vector<Expr> calls;
    calls.reserve(tools.size());
    for (const OfferedTool& tool : tools)
      calls.push_back(BlamingField(tool.field, [&] { return Call(tool); }));
    const Expr call = ebnf_.Rule(AnyOf(calls));
    const Expr more =
        several ? ebnf_.Rule(Sequence({Mark(spelling_.separator), call})) + "*" : kEpsilon;
    const Expr block =
        ebnf_.Rule(Sequence({Mark(spelling_.open), call, more, Mark(spelling_.close)}));
    const Expr only_calls =
        Sequence({frame_.framed() ? Mark(frame_.answer_close) : kNewlines, block});
    const Expr answer = ebnf_.Rule(AnyOf({only_calls, may_talk ? Talk(block) : ""}));
    return std::move(ebnf_).Finish(Sequence({answer, Mark(frame_.turn_close)}));
  }

 private:
  Expr Mark(std::string_view text) const { return Markup(text, tokenizer_); }

  Expr Named(std::string_view before, const std::string& name, std::string_view after) const {
    const auto unreadable = [](uint8_t byte) {
      return byte < ' ' ||
             std::string_view("\"<>\\").find(static_cast<char>(byte)) != std::string::npos;
    };
    const std::string written = spelling_.escapes_names ? EscapeAttribute(name) : name;
    if (name.empty() || std::ranges::any_of(written, unreadable))
      throw Unenforceable("has a name that this model's calls cannot hold. Rename it.");
    return Sequence({Mark(before), Literal(written), Mark(after)});
  }

  Expr Call(const OfferedTool& tool) {
    const Json& parameters = Member(tool.function, "parameters");
    CheckFormatSize(parameters.dump().size());
    if (tags_ && spelling_.tags->before_string == spelling_.tags->before_json) {
      tags_->misreads = [&types = types_.at(tool.name())](const auto& name, const auto& text) {
        return types.contains(name) && AsJsonValue(text, types.at(name));
      };
    }
    const Expr number = spelling_.after_number.empty()
                            ? kEpsilon
                            : Sequence({"[1-9] [0-9]{0,2}", Mark(spelling_.after_number)});
    return Sequence({Named(spelling_.before_name, tool.name(), spelling_.after_name), number,
                     schemas_.Arguments(parameters, tool.strict(), tags_ ? &*tags_ : nullptr),
                     Mark(spelling_.after_arguments)});
  }

  // Text in which the reader will find no call, and then perhaps `block`.
  Expr Talk(const Expr& block) {
    std::vector<std::string> anywhere;
    std::u32string at_start;
    for (const CallGrammar::Exit& exit : grammar_.states.front().exits) {
      if (exit.proof == CallGrammar::Proof::kOfferedToolFirst) {
        at_start += static_cast<char32_t>(exit.marker.front());
      } else {
        anywhere.push_back(exit.marker);
      }
    }
    const Expr text = ebnf_.Rule(FreeText(Spellable(anywhere, tokenizer_)));
    // Where a bare bracket opens a call, the reader knows none after text.
    const bool tagged = !spelling_.open.empty() || at_start.empty();
    Expr rest = Sequence(
        {text, Mark(frame_.answer_close), ebnf_.Rule(AnyOf({kEpsilon, tagged ? block : ""}))});
    if (at_start.empty()) return rest;
    const Pattern first{Pattern::Kind::kCharacter, ~CharSet::Of(at_start + U" \t\n\r\v\f<")};
    return Sequence({kNewlines, WritePattern(ebnf_, first, {}, rest)});
  }

  const CallGrammar& grammar_;
  const CallSpelling& spelling_;
  const ParameterTypes& types_;
  const ReplyTags& frame_;
  const Tokenizer& tokenizer_;
  Ebnf ebnf_;
  SchemaWriter schemas_{ebnf_};
  std::optional<TaggedArguments> tags_;
};

}  // namespace

std::optional<GrammarSource> ReplyGrammar(const OutputFormat& format,
                                          const Conversation* conversation,
                                          const ReplySyntax& syntax, bool single_call,
                                          const Tokenizer& tokenizer) {
  const bool formatted = format.kind != FormatKind::kText;
  const ToolChoice choice = conversation != nullptr ? conversation->tool_choice : ToolChoice{};
  std::vector<OfferedTool> tools;
  if (conversation != nullptr && syntax->reads_calls()) tools = ToolsOf(*conversation);
  if (!choice.name.empty())
    std::erase_if(tools, [&](const OfferedTool& tool) { return tool.name() != choice.name; });
  if (choice.required && tools.empty())
    throw FieldError("tool_choice", "asks for a tool that is not among the tools. Offer it.");
  if (!formatted && !choice.required && std::ranges::none_of(tools, &OfferedTool::strict))
    return std::nullopt;
  if (formatted && conversation != nullptr && syntax->amid_answer) {
    throw FieldError(format.field,
                     "cannot apply to an answer that has begun. Leave out that last message.");
  }

  GrammarSource source{LeadOf(syntax, tokenizer)};
  if (formatted && !choice.required) {
    source.answers.push_back(BlamingField(format.field, [&] { return ContentGrammar(format); }) +
                             TailOf(syntax, tokenizer));
  }
  if (tools.empty()) return source;
  source.answers.push_back(BlamingField("tools", [&] {
    return CallsWriter(*syntax, tokenizer)
        .Write(tools, !single_call && choice.name.empty(), !formatted && !choice.required);
  }));
  return source;
}

std::optional<ThinkingBudget> BudgetFor(int32_t tokens, const ReplySyntax& syntax,
                                        const Tokenizer& tokenizer) {
  if (!syntax || syntax->reasoning == ReplyMarkup::Reasoning::kNone) return std::nullopt;
  ThinkingBudget budget{
      tokens, {}, tokenizer.Encode(syntax->tags->think_close, /*add_special_tokens=*/false)};
  if (syntax->reasoning == ReplyMarkup::Reasoning::kMayOpen)
    budget.open_tag = tokenizer.Encode(syntax->tags->think_open, /*add_special_tokens=*/false);
  return budget;
}

}  // namespace ringlet::text
