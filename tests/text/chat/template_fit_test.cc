// What a template would skip is rearranged, or refused.

#include "core/field_error.h"
#include "tests/support/errors.h"
#include "tests/text/chat/format.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

const std::string kLaterSystem = R"("messages": [{"role": "system", "content": "S"},
    {"role": "user", "content": "U"}, {"role": "assistant", "content": "A"},
    {"role": "developer", "content": "T"}, {"role": "user", "content": "V"}])";
const std::string kTwoCalls = R"("messages": [{"role": "user", "content": "U"},
    {"role": "assistant", "content": "A", "tool_calls": [
        {"id": "1", "function": {"name": "f", "arguments": "{\"s\": \"<|end|>\"}"}},
        {"id": "2", "function": {"name": "g"}}]},
    {"role": "tool", "tool_call_id": "2", "content": "two"},
    {"role": "tool", "tool_call_id": "1", "content": "one"}])";

class TemplateFitTest : public FormatTest {
 protected:
  // One that writes "role:content;" for the messages that meet `condition`.
  void Writes(const std::string& condition, const std::string& more = "") const {
    Put(kChatTemplateFile, "{% for m in messages %}{% if " + condition +
                               " %}{{ m.role }}:{{ m.content }};{% endif %}{% endfor %}" + more +
                               kParser);
  }
};

TEST_F(TemplateFitTest, ALaterSystemMessageStaysInItsPlaceOrJoinsTheFirst) {
  Writes("true");
  EXPECT_EQ(Prompt(kLaterSystem), "system:S;user:U;assistant:A;system:T;user:V;");
  for (const char* condition :
       {"loop.first or m.role not in ['system', 'developer']",
        "loop.first or m.role != 'system' or raise_exception('It must be first.')"}) {
    Writes(condition);
    EXPECT_EQ(Prompt(kLaterSystem), "system:S\n\nT;user:U;assistant:A;user:V;");
  }
}

TEST_F(TemplateFitTest, SpeakersKeepTheirNames) {
  const std::string opening = R"("messages": [{"role": "user", "name": "Ann", "content": "U"},
      {"role": "assistant", "name": "Bot", "content": "A"},
      {"role": "user", "name": "user", "content": "V"})";
  Writes("true");
  EXPECT_EQ(Prompt(opening + "]"), "user:Ann: U;assistant:A;user:V;");
  EXPECT_EQ(Prompt(opening + R"(,
      {"role": "assistant", "name": "Critic", "content": "<think>T</think>\nB"},
      {"role": "tool", "name": "f", "content": "R"}])"),
            "user:Ann: U;assistant:Bot: A;user:V;assistant:<think>T</think>\nCritic: B;tool:R;");
  Writes("true",
         "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='name') | join }}");
  EXPECT_EQ(Prompt(opening + "]"), "user:U;assistant:A;user:V;Annuser");
}

TEST_F(TemplateFitTest, TheUserSpeaksForRolesThatTheTemplateLacks) {
  Writes("m.role in ['user', 'assistant']");
  EXPECT_EQ(Prompt(kLaterSystem), "user:S\n\nU;assistant:A;user:T\n\nV;");
  EXPECT_THAT(Prompt(kTwoCalls), testing::EndsWith(";user:two\n\none;"));
}

TEST_F(TemplateFitTest, ASystemMessageThatOnlyALastQuestionBringsIsKept) {
  Writes("m.role != 'system' or messages[-1].role == 'user'");
  const std::string opening =
      R"("messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "U"})";
  EXPECT_EQ(Prompt(opening + "]"), "system:S;user:U;");
  EXPECT_EQ(Prompt(opening + R"(, {"role": "tool", "content": "R"}])"), "user:S\n\nU;tool:R;");
}

TEST_F(TemplateFitTest, OneThatFailsWithoutToolsIsProbedWithThem) {
  Writes("loop.first or m.role != 'system'",
         "{% for t in tools %}{{ t.function.name }}{% endfor %}");
  EXPECT_EQ(Prompt(kLaterSystem + "," + kTools), "system:S\n\nT;user:U;assistant:A;user:V;f");
}

TEST_F(TemplateFitTest, OneThatFailsWithoutToolsGetsThoseOfAMessage) {
  Writes("true", "{% for t in tools %}{{ t.function.name }}{% endfor %}");
  EXPECT_EQ(Prompt(R"("messages": [{"role": "system", "content": "S", )" + kTools + "}]"),
            "system:S;f");
}

TEST_F(TemplateFitTest, OneThatTakesTheFirstTurnAsTheUsersGetsAnEmptyOne) {
  Put(kChatTemplateFile,
      kParser +
          "{% for m in messages %}{% if tools and loop.index0 == "
          "(1 if messages[0].role == 'system' else 0) %}user:{{ tools[0].function.name }}{{ "
          "m.content }}"
          "{% else %}{{ m.role }}:{{ m.content }}{{ m.tool_calls[0].function.arguments | tojson "
          "if m.tool_calls }}{% endif %};{% endfor %}");
  const std::string history = R"("messages": [{"role": "system", "content": "S"},
      {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"n": 1}}}]},
      {"role": "tool", "content": "R"}, {"role": "user", "content": "U"}])";
  EXPECT_EQ(Prompt(history + "," + kTools), R"(system:S;user:f;assistant:{"n": 1};tool:R;user:U;)");
  EXPECT_EQ(Prompt(history), R"(system:S;assistant:{"n": 1};tool:R;user:U;)");
}

TEST_F(TemplateFitTest, ToolsThatItWouldNotWriteGoIntoTheSystemMessage) {
  const std::string in_message = R"("messages": [{"role": "system", "content": "S",
      "tools": [{"name": "f"}]}])";
  const auto described = testing::ContainsRegex(R"(^system:.*"name": "f".*<tool_use>)");
  Writes("true", "{# tools #}");
  const std::string in_request = kHi + "," + kTools;
  for (const std::string& request : {in_request, in_message}) {
    EXPECT_THAT(Prompt(request), described);
  }
  EXPECT_EQ(Prompt(kHi + "," + kTools + R"(, "offer_tools": false)"), "user:hi;");
  Writes("true", "{{ tools[0].function.name if tools and messages[0].role == 'system' }}");
  EXPECT_EQ(Prompt(in_message), "system:S;f");
  EXPECT_THAT(Prompt(in_request), described);
}

TEST_F(TemplateFitTest, CallsThatItWouldNotWriteGoIntoTheContent) {
  Writes("true", "{# <|tool_call|> #}");
  EXPECT_EQ(Tokens(kTwoCalls),
            R"(user:U;assistant:A[<|tool_call|>][{"name": "f", "arguments": {"s": "<|end|>"}}, )"
            R"({"name": "g", "arguments": {}}];tool:two;tool:one;)");
}

TEST_F(TemplateFitTest, CallsAreSeparatedForOneThatWritesOneAtATime) {
  Put(kChatTemplateFile,
      "{% for m in messages %}{{ m.role }}:{{ m.tool_calls[0].function.arguments | tojson "
      "if m.tool_calls else m.content }};{% endfor %}");
  EXPECT_EQ(Prompt(kTwoCalls),
            R"(user:U;assistant:A;assistant:{"s": "<|end|>"};tool:one;assistant:{};tool:two;)");
}

}  // namespace
}  // namespace ringlet::text
