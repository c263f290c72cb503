#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/field_error.h"
#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "model/synth/synth.h"
#include "tests/support/errors.h"
#include "tests/text/chat/reply.h"
#include "text/chat/chat_format.h"
#include "text/chat/conversation.h"
#include "text/chat/python_source.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kHi = R"("messages": [{"role": "user", "content": "hi"}])";
const std::string kTools = R"("tools": [{"type": "function", "function": {"name": "f",
    "parameters": {"properties": {"s": {"type": "string"}, "n": {"type": "integer"}}}}}])";

// From the members of a request.
Conversation Ask(const std::string& members) {
  Json request = Json::parse("{" + members + "}");
  return {.messages = request["messages"],
          .tools = request["tools"],
          .chat_template_kwargs = request["chat_template_kwargs"],
          .reasoning_effort = request["reasoning_effort"],
          .add_generation_prompt = request.value("add_generation_prompt", true),
          .continue_final_message = request.value("continue_final_message", false),
          .read_tool_calls = request.value("read_tool_calls", true)};
}

std::string WithArguments(const Json& arguments) {
  return R"("messages": [{"role": "assistant", "content": null, "tool_calls": [{"function":
      {"name": "f", "arguments": )" +
         arguments.dump() + "}}]}]";
}

class FormatTest : public testing::Test {
 protected:
  void Put(const std::string& name, const std::string& text) const {
    create_directories((folder_.path() / name).parent_path());
    WriteFile(folder_.path() / name, text);
  }

  ChatFormat Load(const std::string& chat_template = "") const {
    return {folder_.path(), chat_template};
  }
  std::string Prompt(const std::string& members) const { return Load().Render(Ask(members)).text; }
  Reply ReplyTo(const std::string& members, const std::vector<std::string>& tokens) const {
    return ReadReply(tokens, Load().Render(Ask(members)).reply);
  }

  const ScratchFolder folder_;
};

TEST_F(FormatTest, AFileWinsOverTheConfigAndAReplacementOverBoth) {
  Put("tokenizer_config.json", R"({"chat_template": "config {{ bos_token }}{{ eos_token }}",
      "bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null})");
  EXPECT_EQ(Prompt(kHi), "config <s></s>");
  Put("metadata/chat_template.jinja", "file {{ pad_token is defined }}");
  EXPECT_EQ(Prompt(kHi), "file False");
  EXPECT_EQ(Load("text {{ bos_token }}").Render(Ask(kHi)).text, "text <s>");
  Put("mine", "mine");
  EXPECT_EQ(Load(folder_.path() / "mine").Render(Ask(kHi)).text, "mine");
}

TEST_F(FormatTest, ToolsChooseAmongNamedTemplates) {
  Put("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
      {"name": "default", "template": "plain"}, {"name": "rag", "template": "{% broken"}]})");
  EXPECT_EQ(Prompt(kHi), "plain");
  EXPECT_EQ(Prompt(kHi + "," + kTools), "tools");
}

TEST_F(FormatTest, OnlyABadReplacementStopsTheModelFromLoading) {
  EXPECT_THAT(Load().unusable(), HasSubstr("no chat template"));
  EXPECT_THAT([&] { Prompt(kHi); }, FailsWith("--chat-template"));
  Put(kChatTemplateFile, "{% if %}");
  EXPECT_THAT(Load().unusable(), HasSubstr(kChatTemplateFile));
  Put(kChatTemplateFile, "version https://git-lfs.github.com/spec/v1");
  EXPECT_THAT(Load().unusable(), HasSubstr("Git LFS"));
  EXPECT_EQ(Load("{{ 1 }}").unusable(), "");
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

TEST_F(FormatTest, ARoleThatTheTemplateNamesIsKept) {
  Put(kChatTemplateFile, "{{ messages[0].role in ['developer', \"document\"] }}");
  EXPECT_EQ(Prompt(R"("messages": [{"role": "developer", "content": ""}])"), "True");
  EXPECT_EQ(Prompt(R"("messages": [{"role": "document", "content": ""}])"), "True");
}

TEST_F(FormatTest, EveryWayToAskForThinkingIsHonoured) {
  Put(kChatTemplateFile, "{{ thinking }},{{ enable_thinking }},{{ reasoning_effort }},{{ own }}");
  const auto with = [&](const std::string& members) { return Prompt(kHi + "," + members); };
  EXPECT_EQ(with(R"("chat_template_kwargs": {"thinking": null, "own": 1})"), ",,,1");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"thinking": true})"), "True,True,,");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"enable_thinking": false})"), "False,False,,");
  EXPECT_EQ(with(R"("chat_template_kwargs": {"reasoning_effort": 7})"), "True,True,7,");
  EXPECT_EQ(with(R"("reasoning_effort": "none")"), "False,False,none,");
  EXPECT_EQ(with(R"("reasoning_effort": "low", "chat_template_kwargs": {"thinking": false})"),
            "False,False,low,");
}

TEST_F(FormatTest, CallsTakeTheShapeThatTheTemplateCanWrite) {
  const std::string loop = "{% for m in messages %}{% for c in m.tool_calls or [] %}";
  const std::string end = "{% endfor %}{% endfor %}";
  Put(kChatTemplateFile, loop + "{{ c.function.arguments.items() | list | tojson }}" + end);
  EXPECT_EQ(Prompt(WithArguments(R"({"b":1,"a":2})")), R"([["b", 1], ["a", 2]])");
  EXPECT_EQ(Prompt(WithArguments("")), "[]");
  Put(kChatTemplateFile,
      loop + "{% if m.content is none %}{{ c.type + c.function.arguments }}{% endif %}" + end);
  EXPECT_EQ(Prompt(WithArguments(R"({"b":1})")), R"(function{"b":1})");
  EXPECT_EQ(Prompt(WithArguments({{"b", 1}})), R"(function{"b": 1})");
}

TEST_F(FormatTest, AMalformedConversationIsRefusedByField) {
  Put(kChatTemplateFile, "anything");
  const auto second = [](const std::string& message) {
    return R"("messages": [{"role": "user", "content": ""}, )" + message + "]";
  };
  const std::string arguments = "messages[0].tool_calls[0].function.arguments";
  std::string wide = "{";
  for (int i = 0; i < 1024; ++i) wide += fmt::format("\"{}\": 0, ", i);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "messages"},
      {R"("messages": [])", "messages"},
      {second("3"), "messages[1]"},
      {second(R"({"content": ""})"), "messages[1].role"},
      {second(R"({"role": "wizard\nforged", "content": ""})"), "messages[1].role"},
      {second(R"({"role": "user"})"), "messages[1].content"},
      {second(R"({"role": "user", "content": ["a"]})"), "messages[1].content[0]"},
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
      {WithArguments("{"), arguments},
      {WithArguments("[]"), arguments},
      {WithArguments(3), arguments},
      {WithArguments("{\"a\":" + std::string(64, '[') + std::string(64, ']') + "}"), arguments},
      {WithArguments(wide + "\"last\": 0}"), arguments},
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
  Put(kChatTemplateFile, "nothing");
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
      minimax, R"(<tool_call>{"name": "f", "arguments": )" + object + "}</tool_call>",
      begin + "f<｜tool▁sep｜>" + object, begin + "function<｜tool▁sep｜>f\n```json" + object};
  for (const std::string& call : calls) {
    Put(kChatTemplateFile, "{# " + call + " #}");
    EXPECT_EQ(ReplyTo(request, {call}), expected);
  }
  Put(kChatTemplateFile, "silent");
  EXPECT_EQ(ReplyTo(request, {minimax}), Reply{.content = minimax});
  Put("tokenizer_config.json",
      R"({"added_tokens_decoder": {"9": {"content": "<minimax:tool_call>"}}})");
  EXPECT_EQ(ReplyTo(request, {minimax}), expected);
}

TEST_F(FormatTest, CallsStayContentWithoutToolsOrOnRequest) {
  Put(kChatTemplateFile, "<tool_call>");
  const std::vector<std::string> tokens = {"!<tool_call>", R"({"name": "f"})", "!</tool_call>"};
  const Reply expected{.content = R"(<tool_call>{"name": "f"}</tool_call>)"};
  EXPECT_EQ(ReplyTo(kHi, tokens), expected);
  EXPECT_EQ(ReplyTo(kHi + "," + kTools + R"(, "read_tool_calls": false)", tokens), expected);
}

TEST_F(FormatTest, ThePromptsEndSaysWhereTheReasoningStands) {
  const auto reply_after = [&](const std::string& prompt, const std::string& text) {
    Put(kChatTemplateFile, prompt);
    return ReplyTo(kHi, {text});
  };
  const std::string both = "<think>a</think>b";
  EXPECT_EQ(reply_after("<think>\n\n", "a</think>b"), (Reply{"a", "b"}));
  EXPECT_EQ(reply_after("</think> assistant:", both), (Reply{"a", "b"}));
  EXPECT_EQ(reply_after("<think></think>\n\n", both), Reply{.content = both});
  EXPECT_EQ(reply_after("assistant:", both), Reply{.content = both});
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

TEST(PythonSourceTest, ReadsLiteralsAndLeavesOutWhatIsComputed) {
  const PythonSource source = ReadPythonSource(R"py("""A docstring.
FAKE = "no"
"""
A: str = "a\n\"\x41\u00e9\d" 'b'  # Not "this".
B = (
    r"\n"  # Nor ) this.
    + A
)
C = """one "
two\
three"""
D: Dict[str, int] = {"low": 50, "high": ("x" "y"),}
E = A.upper()
F = f"{A}"
G = A[0]
def f(x="a"):
    H = "local"

    return x
I = "never closed
)py");
  EXPECT_EQ(source.constants, (std::map<std::string, std::string>{{"A", "a\n\"Aé\\db"},
                                                                  {"B", "\\na\n\"Aé\\db"},
                                                                  {"C", "one \"\ntwothree"},
                                                                  {"D[low]", "50"},
                                                                  {"D[high]", "xy"}}));
  EXPECT_THAT(source.functions.at("f"), EndsWith("return x\n"));
  EXPECT_EQ(ReadPythonSource("A = '''a\r\nb'''\r\n").constants.at("A"), "a\nb");
}

TEST(PythonSourceTest, AConstantCannotGrowWithoutBound) {
  std::string text = "A = 'a'\n";
  for (int i = 0; i < 64; ++i) text += "A = A + A\n";
  EXPECT_THAT(ReadPythonSource(text).constants, testing::IsEmpty());
}

// Stand-ins for the encoders: their names, with passages of our own.
constexpr const char* kCommonConstants = R"(
TOOLS_TEMPLATE = """{{tools {dsml_token}}}{tool_schemas}."""
response_format_template: str = "format {schema}"
tool_calls_block_name: str = "tool_calls"
)";
constexpr const char* kApril = "REASONING_EFFORT_MAX = 'Hardest.'";
constexpr const char* kJuly = R"(
REASONING_EFFORT_PROMPTS = {"low": "", "high": "Hard.", "max": "Hardest."}
DEFAULT_REASONING_EFFORT = "low"
)";
constexpr const char* kV41 = R"(
SYSTEM_SP_TOKEN = "<｜System｜>"
tool_calls_block_name = " calls"
tool_call_tag_name = " invoke"
tool_parameter_tag_name = " parameter"
REASONING_EFFORT_TEMPLATE = "Effort {budget}."
REASONING_EFFORT_MAPPINGS = {"low": 50, "high": 75, "max": 100}
DEFAULT_REASONING_EFFORT = "high"
def find_last_user_index(messages):
    pass
)";

const std::string kBos = "<｜begin▁of▁sentence｜>";
const std::string kEos = "<｜end▁of▁sentence｜>";
const std::string kTwoTurns = R"("messages": [{"role": "system", "content": "S"},
    {"role": "user", "content": "U1"}, {"role": "assistant", "reasoning": "R", "content": "A1"},
    {"role": "user", "content": [{"type": "text", "text": "U"}, {"type": "text", "text": "2"}]}])";
const std::string kToolTurn = R"("messages": [{"role": "user", "content": "U"},
    {"role": "assistant", "reasoning_content": "R", "tool_calls": [
        {"id": "1", "function": {"name": "f", "arguments": "{\"s\":\"x\",\"n\":[1,2]}"}},
        {"id": "2", "function": {"name": "g", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "2", "content": "two"},
    {"role": "tool", "tool_call_id": "1", "content": "one"}])";

class DeepseekTest : public FormatTest {
 protected:
  void Release(const std::string& constants) const {
    Put("config.json", R"({"model_type": "deepseek_v4"})");
    Put(kDeepseekV41EncoderFile, kCommonConstants + constants);
    Put(kChatTemplateFile, "out of date");
  }

  std::string Effort(const Json& effort) const {
    const std::string prompt = Prompt(kHi + R"(, "reasoning_effort": )" + effort.dump());
    return prompt.substr(kBos.size(), prompt.find("<｜User｜>") - kBos.size());
  }
};

TEST_F(DeepseekTest, OldReasoningIsDroppedUnlessItIsAskedFor) {
  Release(kApril);
  const auto expected = [](const std::string& old, const std::string& last) {
    return kBos + "S<｜User｜>U1<｜Assistant｜>" + old + "</think>A1" + kEos + "<｜User｜>U\n\n2" +
           last;
  };
  EXPECT_EQ(Prompt(kTwoTurns), expected("", "<｜Assistant｜><think>"));
  EXPECT_EQ(Prompt(kTwoTurns + R"(, "chat_template_kwargs": {"drop_thinking": false})"),
            expected("<think>R", "<｜Assistant｜><think>"));
  EXPECT_EQ(Prompt(kTwoTurns + R"(, "chat_template_kwargs": {"enable_thinking": false})"),
            expected("", "<｜Assistant｜></think>"));
  EXPECT_EQ(Prompt(kTwoTurns + R"(, "add_generation_prompt": false)"), expected("", ""));
}

TEST_F(DeepseekTest, ToolsKeepTheReasoningAndResultsFollowTheOrderOfCalls) {
  Release(kApril);
  EXPECT_EQ(Prompt(kToolTurn +
                   R"(, "tools": [{"function": {"name": "f"}}, {"function": {"name": "g"}}])"),
            kBos + R"(

{tools ｜DSML｜}{"name": "f"}
{"name": "g"}.<｜User｜>U<｜Assistant｜><think>R</think>

<｜DSML｜tool_calls>
<｜DSML｜invoke name="f">
<｜DSML｜parameter name="s" string="true">x</｜DSML｜parameter>
<｜DSML｜parameter name="n" string="false">[1, 2]</｜DSML｜parameter>
</｜DSML｜invoke>
<｜DSML｜invoke name="g">

</｜DSML｜invoke>
</｜DSML｜tool_calls><｜end▁of▁sentence｜><｜User｜><tool_result>one</tool_result>

<tool_result>two</tool_result><｜Assistant｜><think>)");
}

TEST_F(DeepseekTest, EachReleaseHasItsOwnEfforts) {
  Release(kApril);
  EXPECT_EQ(Effort("high"), "");
  EXPECT_EQ(Effort("max"), "Hardest.");
  EXPECT_THAT([&] { Effort(30); }, FailsWith<FieldError>("reasoning_effort"));
  Release(kJuly);
  EXPECT_EQ(Effort(nullptr), "");
  EXPECT_EQ(Effort("medium"), "Hard.");
  EXPECT_EQ(Effort("xhigh"), "Hard.");
  EXPECT_EQ(Effort("max"), "Hardest.");
  Release(kV41);
  EXPECT_EQ(Effort(nullptr), "<｜System｜>Effort 75.");
  EXPECT_EQ(Effort("minimal"), "<｜System｜>Effort 50.");
  EXPECT_EQ(Effort(30), "<｜System｜>Effort 30.");
  EXPECT_EQ(Effort("none"), "");
}

TEST_F(DeepseekTest, V41LeavesALaterSystemMessageInItsPlace) {
  Release(kV41);
  EXPECT_EQ(
      Prompt(R"("reasoning_effort": "none", "messages": [{"role": "developer", "content": "S"},
      {"role": "user", "content": "U"},
      {"role": "system", "content": "T", "response_format": [1.0]}])"),
      kBos + "<｜System｜>S<｜User｜>U<｜System｜>T\n\nformat [1.0]<｜Assistant｜></think>");
}

TEST_F(DeepseekTest, From1017ToolResultsDoNotEndATurn) {
  Release(kV41);
  EXPECT_THAT(Prompt(kToolTurn), HasSubstr("<｜Assistant｜></think>\n\n<｜DSML｜ calls>"));
  Release(kV41 + std::string("    messages[0].get('content_blocks')\n"));
  EXPECT_THAT(Prompt(kToolTurn), HasSubstr("<｜Assistant｜><think>R</think>\n\n<｜DSML｜ calls>"));
}

TEST_F(DeepseekTest, ArgumentsThatAreNoObjectBecomeOneString) {
  Release(kV41);
  EXPECT_THAT(Prompt(WithArguments("{\"a")), HasSubstr(R"(name="arguments" string="true">{"a<)"));
  EXPECT_THAT(Prompt(WithArguments(Json(R"({"a": 1})").dump())),
              HasSubstr(R"("a" string="false">1<)"));
}

TEST_F(DeepseekTest, TheReplyStartsWhereThePromptEnds) {
  Release(kV41);
  EXPECT_EQ(
      ReplyTo(kHi + "," + kTools,
              {"a\n</think>\nb\n\n<｜DSML｜ calls><｜DSML｜ invoke name=\"f\"></｜DSML｜ invoke>"}),
      (Reply{"a\n", "\nb", {{"f", "{}"}}}));
  EXPECT_EQ(ReplyTo(kHi + R"(, "reasoning_effort": "none")", {"a"}), Reply{.content = "a"});
  const std::string begun = R"("continue_final_message": true, "messages": [
      {"role": "user", "content": "U"}, {"role": "assistant", "content": "A"}])";
  EXPECT_THAT(Prompt(begun), EndsWith("<think></think>A"));
  EXPECT_EQ(ReplyTo(begun, {"a"}), Reply{.content = "a"});
}

TEST_F(DeepseekTest, AnEncoderThatCannotBeFollowedIsNamed) {
  Put("config.json", R"({"model_type": "deepseek_v41"})");
  EXPECT_THAT(Load().unusable(), HasSubstr(kDeepseekV41EncoderFile));
  Release("REASONING_EFFORT_MAX = compute()");
  EXPECT_THAT([&] { Prompt(kHi); }, FailsWith(kDeepseekV41EncoderFile, "REASONING_EFFORT_MAX"));
  Release(kJuly + std::string("TOOLS_TEMPLATE = '{novel}'"));
  EXPECT_THAT(Load().unusable(), HasSubstr("{novel}"));
  EXPECT_THAT(Load("{{ 'mine' }}").Render(Ask(kHi)).text, StartsWith("mine"));
  Put("config.json", R"({"model_type": "llama"})");
  EXPECT_EQ(Prompt(kHi), "out of date");
}

}  // namespace
}  // namespace ringlet::text
