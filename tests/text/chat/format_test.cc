#include "tests/text/chat/format.h"

#include "core/field_error.h"
#include "model/synth/synth.h"
#include "tests/support/errors.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using testing::EndsWith;
using testing::HasSubstr;

// A template must write the conversation. This does, and leaves the prompt's end to the test.
const std::string kEcho = "{{ messages | tojson }}{{ tools | tojson }}|";

TEST_F(FormatTest, AFileWinsOverTheConfigAndAReplacementOverBoth) {
  Put("tokenizer_config.json", R"({"chat_template": ")" + kEcho +
                                   R"(config {{ bos_token }}{{ eos_token }}",
      "bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null})");
  EXPECT_THAT(Prompt(kHi), EndsWith("|config <s></s>"));
  Put("metadata/chat_template.jinja", kEcho + "file {{ pad_token is defined }}");
  EXPECT_THAT(Prompt(kHi), EndsWith("|file False"));
  EXPECT_THAT(Prompt(kHi, kEcho + "text {{ bos_token }}"), EndsWith("|text <s>"));
  Put("mine", kEcho + "mine");
  EXPECT_THAT(Prompt(kHi, folder_.path() / "mine"), EndsWith("|mine"));
}

TEST_F(FormatTest, ToolsChooseAmongNamedTemplates) {
  const Json named = {{{"name", "tool_use"}, {"template", kEcho + kParser + "tools"}},
                      {{"name", "default"}, {"template", kEcho + "plain"}},
                      {{"name", "rag"}, {"template", "{% broken"}}};
  Put("tokenizer_config.json", Json({{"chat_template", named}}).dump());
  EXPECT_THAT(Prompt(kHi), EndsWith("|plain"));
  EXPECT_THAT(Prompt(kHi + "," + kTools), EndsWith("|tools"));
  EXPECT_THAT(Prompt(kHi + "," + kTools + R"(, "offer_tools": false)"), EndsWith("null|plain"));
  EXPECT_THAT(Prompt(R"("messages": [{"role": "system", "content": "", )" + kTools + "}]"),
              EndsWith("|tools"));
}

TEST_F(FormatTest, OnlyABadReplacementStopsTheModelFromLoading) {
  EXPECT_THAT(Load().unusable(), HasSubstr("no chat template"));
  EXPECT_THAT([&] { Prompt(kHi); }, FailsWith("--chat-template"));
  Put(kChatTemplateFile, "{% if %}");
  EXPECT_THAT(Load().unusable(), HasSubstr(kChatTemplateFile));
  Put(kChatTemplateFile, "version https://git-lfs.github.com/spec/v1");
  EXPECT_THAT(Load().unusable(), HasSubstr("Git LFS"));
  EXPECT_EQ(Load(kEcho).unusable(), "");
  Put(kChatTemplateFile, "{% for part in messages[0].content %}{{ part.text }}{% endfor %}");
  EXPECT_THAT(Load().unusable(), HasSubstr("leaves out the user's message"));
  EXPECT_THAT([&] { Load("{% if %}"); }, FailsWith("--chat-template"));
  EXPECT_THAT([&] { Load("missing.jinja"); }, FailsWith("missing.jinja", "neither a file"));
}

TEST_F(FormatTest, EarlierReasoningAndTextPartsReachThePrompt) {
  Put(kChatTemplateFile,
      "{% for m in messages %}{{ m.role }}:{{ m.reasoning_content }}:{{ m.content }}:"
      "{{ 'tool_calls' in m or 'refusal' in m }};{% endfor %}");
  EXPECT_EQ(Prompt(R"("messages": [
      {"role": "developer",
       "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "assistant", "reasoning_content": "c", "content": null, "tool_calls": []},
      {"role": "assistant", "reasoning_content": null, "reasoning": "d", "content": "e",
       "refusal": null}])"),
            "system::a\nb:False;assistant:c::False;assistant:d:e:False;");
}

TEST_F(FormatTest, OtherClientsSpellingsGiveTheSamePrompt) {
  Put(kChatTemplateFile,
      kParser +
          "{{ tools | tojson }}{% for m in messages %}{{ [m.role, m.content, m.reasoning or ''] }}"
          "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}{% endfor %}");
  const auto answer = [](const std::string& members) {
    return R"("messages": [{"role": "assistant", )" + members + "}]";
  };
  const auto tool = [](const std::string& members) {
    return kHi + R"(, "tools": [{)" + members + "}]";
  };
  const std::vector<std::vector<std::string>> groups = {
      {answer(R"("content": "a")"), answer(R"("content": ["a"])"), answer(R"("refusal": "a")"),
       answer(R"("content": {"type": "text", "text": "a"})"),
       answer(R"("content": [{"type": "input_text", "text": "a"}])"),
       answer(R"("content": [{"type": "output_text", "text": "a"}])"),
       answer(R"("content": [{"type": "refusal", "refusal": "a"}])")},
      {answer(R"("reasoning_content": "r")"), answer(R"("thinking": "r")"),
       answer(R"("reasoning_text": "r")"),
       answer(R"("content": [{"type": "thinking", "thinking": "r"}])"),
       answer(R"("content": [{"type": "reasoning", "text": "r"}])"),
       answer(R"("thinking_blocks": [{"type": "thinking", "thinking": "r"}])"),
       answer(R"("reasoning_details": [{"type": "reasoning.text", "text": "r"}])")},
      {WithArguments(R"({"a": 1})"),
       answer(R"("function_call": {"name": "f", "arguments": "{\"a\": 1}"})"),
       answer(R"("tool_calls": [{"id": "1", "name": "f", "input": {"a": 1}}])")},
      {R"("messages": [{"role": "tool", "content": ""}])",
       R"("messages": [{"role": "function", "content": null}])"},
      {tool(R"("type": "function", "function": {"name": "f", "parameters": {}})"),
       tool(R"("type": "function", "name": "f", "parameters": {})"),
       tool(R"("name": "f", "input_schema": {})")}};
  for (const std::vector<std::string>& group : groups) {
    for (size_t i = 1; i < group.size(); ++i) {
      EXPECT_EQ(Prompt(group[i]), Prompt(group[0])) << group[i];
    }
  }
}

TEST_F(FormatTest, ARoleIsKeptIfTheTemplateNamesAndWritesIt) {
  Put(kChatTemplateFile,
      "{% for m in messages if m.role in ['user', 'developer', \"document\", '<|end|>'] %}"
      "{{ m.role }}:{{ m.content }}{% endfor %}{# 'text' #}");
  const auto from = [&](const std::string& role) {
    return Prompt(R"("messages": [{"content": "a", "role": ")" + role + "\"}]");
  };
  EXPECT_EQ(from("developer"), "developer:a");
  EXPECT_EQ(from("document"), "document:a");
  for (const char* role : {"text", "<|end|>"}) {
    EXPECT_THAT([&] { from(role); }, FailsWith<FieldError>("messages[0].role"));
  }
}

TEST_F(FormatTest, EveryWayToAskForThinkingIsHonoured) {
  Put(kChatTemplateFile,
      kEcho + "{{ thinking }},{{ enable_thinking }},{{ reasoning_effort }},{{ own }}");
  const auto with = [&](const std::string& members) {
    const std::string prompt = Prompt(kHi + "," + members);
    return prompt.substr(prompt.find('|') + 1);
  };
  EXPECT_EQ(with(R"("chat_template_kwargs": {"thinking": null, "own": 1})"), ",,,1");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"thinking": true})"), "True,True,,");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"enable_thinking": false})"), "False,False,,");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"reasoning_effort": 7})"), "True,True,7,");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"thinking_mode": "chat"})"), "False,False,,");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"thinking_mode": "thinking"})"), "True,True,,");
  EXPECT_EQ(with(R"("reasoning_effort": "none")"), "False,False,none,");
  EXPECT_EQ(with(R"("reasoning_effort": "low", "chat_template_kwargs": {"thinking": false})"),
            "False,False,low,");
}

TEST_F(FormatTest, CallsTakeTheShapeThatTheTemplateCanWrite) {
  const std::string loop =
      "{% for m in messages %}{{ m.content or '' }}{% for c in m.tool_calls or [] %}";
  const std::string end = "{% endfor %}{% endfor %}";
  Put(kChatTemplateFile, loop + "{{ c.function.arguments.items() | list | tojson }}" + end);
  EXPECT_EQ(Prompt(WithArguments(R"({"b":1,"a":2})")), R"([["b", 1], ["a", 2]])");
  EXPECT_EQ(Prompt(WithArguments("")), "[]");
  Put(kChatTemplateFile,
      loop + "{% if m.content is none %}{{ c.type + c.function.arguments }}{% endif %}" + end);
  EXPECT_EQ(Prompt(WithArguments(R"({"b":1})")), R"(function{"b":1})");
  EXPECT_EQ(Prompt(WithArguments({{"b", 1}})), R"(function{"b": 1})");
}

TEST_F(FormatTest, AnyArgumentsThatAModelWroteCanBeSentBack) {
  Put(kChatTemplateFile, kEcho);
  std::string wide = "{";
  for (int i = 0; i < 1024; ++i) wide += fmt::format("\"{}\": 0, ", i);
  const std::string deep = "{\"a\":" + std::string(64, '[') + std::string(64, ']') + "}";
  for (const std::string& text : {std::string(R"({"line": "ec)"), std::string("[]"), deep,
                                  wide + "\"last\": 0}", std::string("{\"n\": 1e999}")}) {
    EXPECT_THAT(Prompt(WithArguments(text)), HasSubstr(R"({"arguments": )" + Json(text).dump()));
  }
  EXPECT_THAT(Prompt(WithArguments(R"({"s": "\ud83d\ude00\ud83d \\ud83d \ude00\ud83d\u0041"})")),
              HasSubstr("\"😀\uFFFD \\\\ud83d \uFFFD\uFFFDA\""));
}

TEST_F(FormatTest, AMalformedConversationIsRefusedByField) {
  Put(kChatTemplateFile, kEcho);
  const auto second = [](const std::string& message) {
    return R"("messages": [{"role": "user", "content": ""}, )" + message + "]";
  };
  const std::string arguments = "messages[0].tool_calls[0].function.arguments";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "messages"},
      {R"("messages": [])", "messages"},
      {second("3"), "messages[1]"},
      {second(R"({"content": ""})"), "messages[1].role"},
      {second(R"({"role": "wizard\nforged", "content": ""})"), "messages[1].role"},
      {second(R"({"role": "user"})"), "messages[1].content"},
      {second(R"({"role": "user", "content": [1]})"), "messages[1].content[0]"},
      {second(R"({"role": "user", "content": [{"type": "thinking", "thinking": "a"}]})"),
       "messages[1].content[0].type"},
      {second(R"({"role": "user", "content": "", "task": "action"})"), "messages[1].task"},
      {second(R"({"role": "user", "content": "", "prefix": true})"), "messages[1].prefix"},
      {second(R"({"role": "user", "content": "", "tools": [{"name": "f"}]})"), "messages[1].tools"},
      {second(R"({"role": "system", "content": "", "response_format": [1]})"),
       "messages[1].response_format"},
      {kHi + R"(, "tools": [{"function": {"name": "f", "namespace": "a"}}])",
       "tools[0].function.namespace"},
      {second(R"({"role": "user", "content": [{"type": "image_url"}]})"),
       "messages[1].content[0].type"},
      {second(R"({"role": "user", "content": [{"type": "text"}]})"), "messages[1].content[0].text"},
      {second(R"({"role": "assistant", "reasoning": 1})"), "messages[1].reasoning"},
      {second(R"({"role": "tool", "content": "", "tool_call_id": 1})"), "messages[1].tool_call_id"},
      {second(R"({"role": "assistant", "tool_calls": {}})"), "messages[1].tool_calls"},
      {second(R"({"role": "assistant", "tool_calls": [{}]})"),
       "messages[1].tool_calls[0].function"},
      {second(R"({"role": "user", "tool_calls": [{"function": {"name": "f"}}]})"),
       "messages[1].tool_calls"},
      {WithArguments(3), arguments},
      {WithArguments("{}") + R"(, "continue_final_message": true)", "continue_final_message"},
      {kHi + R"(, "tools": {})", "tools"},
      {kHi + R"(, "tools": [{"type": "web_search"}])", "tools[0].type"},
      {kHi + R"(, "tools": [{"function": {"name": ""}}])", "tools[0].function.name"},
      {kHi + R"(, "tools": [{"function": {"name": "f", "parameters": 1}}])",
       "tools[0].function.parameters"},
      {kHi + R"(, "chat_template_kwargs": [])", "chat_template_kwargs"},
      {kHi + R"(, "chat_template_kwargs": {"messages": []})", "chat_template_kwargs.messages"},
      {kHi + R"(, "chat_template_kwargs": {"thinking": "no"})", "chat_template_kwargs.thinking"},
      {kHi + R"(, "chat_template_kwargs": {"thinking": true, "enable_thinking": false})",
       "chat_template_kwargs.enable_thinking"},
      {kHi + R"(, "chat_template_kwargs": {"thinking_mode": "deep"})",
       "chat_template_kwargs.thinking_mode"},
      {kHi + R"(, "reasoning_effort": "extreme")", "reasoning_effort"},
      {kHi + R"(, "reasoning_effort": 101)", "reasoning_effort"}};
  for (const auto& [members, field] : cases) {
    try {
      Prompt(members);
      ADD_FAILURE() << "accepted " << members;
    } catch (const FieldError& error) {
      EXPECT_EQ(error.field(), field);
      EXPECT_THAT(error.what(), testing::Not(HasSubstr("\n")));
    }
  }
  EXPECT_THAT([&] { Prompt(second(R"({"role": "user", "content": [{"type": "input_audio"}]})")); },
              FailsWith("input_audio"));
}

TEST_F(FormatTest, TheLastMessageCanBeContinued) {
  const auto begun = [](const std::string& content) {
    return R"("continue_final_message": true, "messages": [{"role": "assistant", "content": ")" +
           content + "\"}]";
  };
  Put(kChatTemplateFile, "[{{ messages[0].content }}]{{ add_generation_prompt }}{# <think> #}");
  EXPECT_EQ(Prompt(begun("a ")), "[a ");
  EXPECT_EQ(ReplyTo(begun("a"), {"<think>b"}), Reply{.content = "<think>b"});
  EXPECT_EQ(ReplyTo(begun("<think>a"), {"b</think>c"}), (Reply{"b", "c"}));
  Put(kChatTemplateFile, "[{{ messages[0].content | trim }}]");
  EXPECT_EQ(Prompt(begun("a ")), "[a");
  Put(kChatTemplateFile, "{{ messages | selectattr('role', 'eq', 'user') | list }}");
  EXPECT_THAT([&] { Prompt(begun("a")); }, FailsWith<FieldError>("continue_final_message"));
}

TEST_F(FormatTest, TheTemplateOrTheTokensChooseHowCallsAreRead) {
  const std::string minimax =
      R"(<minimax:tool_call><invoke name="f"><parameter name="s">3</parameter>)"
      R"(<parameter name="n">3</parameter></invoke></minimax:tool_call>)";
  const std::string object = R"({"s": "3", "n": 3})";
  const std::string begin = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>";
  const std::string request = kHi + "," + kTools;
  const Reply expected{.calls = {{"f", object}}};
  const std::vector<std::string> calls = {
      minimax,
      R"(<tool_call>{"name": "f", "arguments": )" + object + "}</tool_call>",
      begin + "f<｜tool▁sep｜>" + object,
      begin + "function<｜tool▁sep｜>f\n```json" + object,
      "<tool_call><function=f><parameter=s>3</parameter><parameter=n>3</parameter></function>",
      ("<tool_call>f<arg_key>s</arg_key><arg_value>3</arg_value>"
       "<arg_key>n</arg_key><arg_value>3</arg_value></tool_call>"),
      R"(<|tool_call|>[{"name": "f", "arguments": )" + object + "}]",
      R"(<|python_tag|>{"name": "f", "parameters": )" + object + "}"};
  for (const std::string& call : calls) {
    Put(kChatTemplateFile, fmt::format("{}{{# {} #}}", kEcho, call));
    EXPECT_EQ(ReplyTo(request, {call}), expected);
  }
  Put(kChatTemplateFile, kEcho);
  EXPECT_EQ(
      ReplyTo(request, {R"(<tool_use>{"name": "f", "arguments": )" + object + "}</tool_use>"}),
      expected);
  Put("tokenizer_config.json",
      R"({"added_tokens_decoder": {"9": {"content": "<minimax:tool_call>"}}})");
  EXPECT_EQ(ReplyTo(request, {minimax}), expected);
}

TEST_F(FormatTest, CallsStayContentWithoutToolsOrOnRequest) {
  Put(kChatTemplateFile, kEcho + "<tool_call>");
  const std::vector<std::string> tokens = {"!<tool_call>", R"({"name": "f"})", "!</tool_call>"};
  const Reply expected{.content = R"(<tool_call>{"name": "f"}</tool_call>)"};
  EXPECT_EQ(ReplyTo(kHi, tokens), expected);
  EXPECT_EQ(ReplyTo(kHi + "," + kTools + R"(, "offer_tools": false)", tokens), expected);
}

TEST_F(FormatTest, ThePromptsEndSaysWhereTheReasoningStands) {
  const auto reply_after = [&](const std::string& prompt, const std::string& text) {
    Put(kChatTemplateFile, kEcho + prompt);
    return ReplyTo(kHi, {text});
  };
  const std::string both = "<think>a</think>b";
  EXPECT_EQ(reply_after("<think>\n\n", "a</think>b"), (Reply{"a", "b"}));
  EXPECT_EQ(reply_after("</think> assistant:", both), (Reply{"a", "b"}));
  EXPECT_EQ(reply_after("<think></think>\n\n", both), Reply{.content = both});
  EXPECT_EQ(reply_after("assistant:", both), Reply{.content = both});
}

TEST_F(FormatTest, ThinkingIsSwitchedOffEvenIfTheTemplateHasNoSwitch) {
  const std::string off = kHi + R"(, "reasoning_effort": "none")";
  Put(kChatTemplateFile, kEcho + R"({{ '<think>\n' }})");
  EXPECT_THAT(Tokens(kHi), EndsWith("|[<think>]\n"));
  EXPECT_THAT(Tokens(off), EndsWith("|[<think>]\n\n[</think>]\n\n"));
  EXPECT_EQ(ReplyTo(off, {"a"}), Reply{.content = "a"});
  Put(kChatTemplateFile, kEcho + "<think>");
  EXPECT_THAT(Tokens(off), EndsWith("|[<think>][</think>]"));
}

TEST_F(FormatTest, ASyntheticModelCanChat) {
  model::WriteSyntheticModel(model::SynthPreset("tiny-llama"), 1, folder_.path());
  EXPECT_EQ(Prompt(kHi), "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n");
  const std::string call =
      "\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>";
  EXPECT_THAT(Prompt(WithArguments(R"({"n":1})")), HasSubstr(call));
  const std::string request = kHi + "," + kTools + R"(, "reasoning_effort": "high")";
  EXPECT_THAT(Prompt(request), HasSubstr(R"({"name": "f", "parameters")"));
  EXPECT_EQ(ReplyTo(request, {"a</think>b" + call}), (Reply{"a", "b", {{"f", R"({"n": 1})"}}}));
}

}  // namespace
}  // namespace ringlet::text
