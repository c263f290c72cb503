#include <regex>

#include "core/field_error.h"
#include "tests/support/errors.h"
#include "tests/text/chat/recorded.h"
#include "text/grammar/compiler.h"
#include "text/grammar/reply_grammar.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kKimiFolder = RINGLET_TEST_DATA "/tokenizer/kimi";

// In these tests «tag» is an opening tag, and «/tag» a closing one.
std::string WithKimiTags(std::string text) {
  text = std::regex_replace(text, std::regex("«/"), "<|close|>");
  text = std::regex_replace(text, std::regex("«"), "<|open|>");
  return std::regex_replace(text, std::regex("»"), "<|sep|>");
}

class KimiTest : public FormatTest {
 protected:
  ChatPrompt Write(const std::string& members) const { return format_.Render(Ask(members), kimi_); }
  std::vector<int32_t> Ids(const std::string& text) const {
    return kimi_.Encode(WithKimiTags(text), /*add_special_tokens=*/false);
  }

  Reply ReadIds(const std::vector<int32_t>& ids, const ReplySyntax& syntax, bool ended) const {
    std::vector<std::string> tokens;
    for (const int32_t id : ids) {
      // ReadReply takes a leading ! for the mark of a control token.
      const std::string bytes(kimi_.TokenBytes(id));
      tokens.push_back(kimi_.IsControl(id) ? "!" + bytes : bytes);
    }
    return ReadReply(tokens, syntax, {}, ended);
  }
  Reply Hear(const std::string& text, const std::string& more = "", bool ended = true) const {
    return ReadIds(Ids(text), Write(kHi + "," + kTools + more).reply, ended);
  }

  GrammarMatcher Constrain(const Conversation& conversation, const OutputFormat& format = {}) {
    const ReplySyntax syntax = format_.Render(conversation, kimi_).reply;
    return GrammarMatcher(
        compiler_.Compile(ReplyGrammar(format, &conversation, syntax, false, kimi_).value()));
  }
  bool Allows(GrammarMatcher& matcher, const std::string& text) const {
    const std::vector<int32_t> ids = Ids(text);
    const auto refused = std::ranges::find_if(ids, [&](int32_t id) { return !matcher.Accept(id); });
    const bool allowed = refused == ids.end() && matcher.complete();
    matcher.RollBack(refused - ids.begin());
    return allowed;
  }

  const ChatFormat format_{kKimiFolder, ""};
  const Tokenizer kimi_{TokenizerFile(kKimiFolder)};
  GrammarCompiler compiler_{std::make_shared<TokenTable>(TokenTable::Of(kimi_, kimi_.size())),
                            [](int64_t) { return true; }};
};

TEST_F(KimiTest, PromptsHaveTheIdsOfMoonshotsEncoder) {
  int decided_by_segments = 0;
  for (const Json& request : RecordedCases("kimi_k3.jsonl")) {
    const MarkedText prompt = format_.Render(ConversationOf(request), kimi_).prompt;
    EXPECT_EQ(Json(kimi_.Encode(prompt)), request["ids"]) << prompt.text();
    MarkedText unsegmented;
    unsegmented.Append(prompt);
    decided_by_segments += Json(kimi_.Encode(unsegmented)) != request["ids"];
  }
  EXPECT_GT(decided_by_segments, 0);
}

TEST_F(KimiTest, ItIsTheFormatOnlyIfTheVocabularyHasItsTokens) {
  Put("config.json", R"({"model_type": "kimi_k3"})");
  Put(kChatTemplateFile, "{{ messages[0].content }}");
  EXPECT_EQ(Prompt(kHi), "hi");
  Put("tokenizer.json", R"({"added_tokens": [{"id": 1, "content": "<|open|>"},
      {"id": 2, "content": "<|close|>"}, {"id": 3, "content": "<|sep|>"},
      {"id": 4, "content": "<|end_of_msg|>"}]})");
  EXPECT_EQ(Prompt(kHi), Write(kHi).prompt.text());
  Put(kTiktokenFile, "");
  EXPECT_EQ(TokenizerFile(folder_.path()).filename(), "tokenizer.json");
}

TEST_F(KimiTest, AnyEffortIsTaken) {
  for (const auto& [asked, given] : {std::pair{R"("minimal")", "low"},
                                     {R"("medium")", "high"},
                                     {R"("xhigh")", "max"},
                                     {"30", "low"}}) {
    EXPECT_THAT(Write(kHi + R"(, "reasoning_effort": )" + asked).prompt.text(),
                testing::HasSubstr(fmt::format("thinking_effort={}`", given)));
  }
  EXPECT_THAT([&] { Write(kHi + R"(, "chat_template_kwargs": {"thinking_effort": "x"})"); },
              FailsWith<FieldError>("low, high or max"));
}

TEST_F(KimiTest, AnAnswerOrItsReasoningCanBeContinued) {
  const auto continued = [&](const std::string& members) {
    return Write(R"("messages": [{"role": "assistant", "partial": true, )" + members + "}]");
  };
  const ChatPrompt answer = continued(R"("content": "<think>a</think>b")");
  EXPECT_THAT(answer.prompt.text(), testing::EndsWith(WithKimiTags("«think»a«/think»«response»b")));
  EXPECT_EQ(ReadIds(Ids("c«/response»«/message»"), answer.reply, true), Reply{.content = "c"});
  const ChatPrompt reasoning = continued(R"("reasoning_content": "a")");
  EXPECT_THAT(reasoning.prompt.text(), testing::EndsWith(WithKimiTags("«think»a")));
  EXPECT_EQ(ReadIds(Ids("b«/think»«response»c"), reasoning.reply, true), (Reply{"b", "c"}));
}

TEST_F(KimiTest, ASystemMessageWithToolsKeepsItsContent) {
  EXPECT_THAT(
      Write(R"("messages": [{"role": "system", "content": "S", )" + kTools + "}]").prompt.text(),
      testing::ContainsRegex(R"(sep\|>S<\|close.*tool-declare.*"name":"f")"));
}

// What the encoder writes for an assistant is what the model writes.
TEST_F(KimiTest, RecordedAnswersAreReadBack) {
  const std::vector<int32_t> begin = Ids("«think»"), end = Ids("<|end_of_msg|>");
  const ReplySyntax syntax = Write(kHi + "," + kTools).reply;
  int calls = 0;
  for (const Json& request : RecordedCases("kimi_k3.jsonl")) {
    if (request["chat_template_kwargs"]["thinking"] == false) continue;
    const std::vector<int32_t> ids = request["ids"];
    auto next = ids.begin();
    for (const Json& message : request["messages"]) {
      if (message["role"] != "assistant") continue;
      const auto first = std::ranges::search(std::span(next, ids.end()), begin).end();
      next = ids.begin() + (std::to_address(first) - ids.data());
      const Reply reply = ReadIds({next, std::find(next, ids.end(), end[0])}, syntax, true);
      const Json sent = message.value("tool_calls", Json::array());
      // A name in a reply has no < or newline, and is trimmed. Cut arguments are no JSON.
      if (std::regex_search(sent.dump(), std::regex(R"(<|\\n|  |" |"cut)"))) continue;
      ASSERT_EQ(reply.calls.size(), sent.size()) << sent;
      for (size_t i = 0; i < sent.size(); ++i, ++calls) {
        EXPECT_EQ(reply.calls[i].first, sent[i]["function"]["name"].get<std::string>());
        EXPECT_EQ(Json::parse(reply.calls[i].second),
                  Json::parse(sent[i]["function"]["arguments"].get<std::string>()));
      }
    }
  }
  EXPECT_GT(calls, 0);
}

const std::string kKimiCall =
    R"(«tools»«call tool="f" index="1"»«argument key="n" type="number"»3«/argument»«/call»«/tools»)";

TEST_F(KimiTest, AReplyKeepsItsWhiteSpaceAndLosesItsTags) {
  EXPECT_EQ(Hear("\na</think>\n«/think»«response»\nb\n«/response»«/message»"),
            (Reply{"\na</think>\n", "\nb\n"}));
  EXPECT_EQ(Hear("b«/response»" + kKimiCall + "«/message»", R"(, "reasoning_effort": "none")"),
            (Reply{"", "b", {{"f", R"({"n": 3})"}}}));
  EXPECT_EQ(ReadIds(Ids("a«/think»«response»b«/response»«/message»"), Write(kHi).reply, true),
            (Reply{"a", "b"}));
}

TEST_F(KimiTest, ATagThatIsOnlySpelledOutIsText) {
  MarkedText quoted;
  quoted.AppendText(WithKimiTags("a«/think»"));
  quoted.AppendTrusted(WithKimiTags("«/think»«response»"));
  quoted.AppendText(WithKimiTags("«/response»" + kKimiCall));
  EXPECT_EQ(ReadIds(kimi_.Encode(quoted), Write(kHi + "," + kTools).reply, true),
            (Reply{WithKimiTags("a«/think»"), WithKimiTags("«/response»" + kKimiCall)}));
}

TEST_F(KimiTest, MissingRepeatedAndUnfinishedTagsDoNoHarm) {
  for (const char* text : {"a«response»b«/message»", "a«/think»b", "a«/think«/think»«response»b",
                           "a«/«/think»«/think»«response»«response»b«/resp"}) {
    EXPECT_EQ(Hear(text, "", /*ended=*/false), (Reply{"a", "b"})) << text;
  }
  const Reply called{"a", "", {{"f", R"({"n": 3})"}}};
  EXPECT_EQ(Hear("a" + kKimiCall + "«/message»"), called);
  EXPECT_EQ(Hear("a" + kKimiCall + "«/think»«response»«/response»«/message»"), called);
  EXPECT_EQ(Hear(R"(a«/think»«call tool="f"»«argument key="n"»3«/call»«/message»)"), called);
  EXPECT_EQ(Hear("a" + kKimiCall + "«/think»«response»b"),
            (Reply{WithKimiTags("a" + kKimiCall), "b"}));
}

TEST_F(KimiTest, NamesAreUnescapedAndArgumentsMayBeOneObject) {
  EXPECT_EQ(Hear(R"(«/think»«tools»«call tool="a&amp;b" index="1"»)"
                 R"(«argument key="&quot;&amp;quot;" type="string"»3&amp;«/argument»«/call»)"
                 R"(«call tool="f" index="2"»«json type="object"»{"n": 3}«/json»«/call»«/tools»)")
                .calls,
            (decltype(Reply::calls){{"a&b", R"({"\"&quot;": "3&amp;"})"}, {"f", R"({"n": 3})"}}));
}

TEST_F(KimiTest, AFormatLiesBetweenTheResponsesTags) {
  using Kind = OutputFormat::Kind;
  const Conversation conversation = Ask(kHi + "," + kTools);
  for (const OutputFormat& format :
       {OutputFormat{.kind = Kind::kJson, .schema = {{"type", "integer"}}},
        OutputFormat{.kind = Kind::kRegex, .texts = {R"(\d+)"}},
        OutputFormat{.kind = Kind::kGrammar, .texts = {"root ::= [0-9]+"}},
        OutputFormat{.kind = Kind::kGrammar, .texts = {"start: /[0-9]+/"}}}) {
    GrammarMatcher matcher = Constrain(conversation, format);
    EXPECT_TRUE(Allows(matcher, "a«/think»«response»12«/response»«/message»"));
    EXPECT_TRUE(Allows(matcher, "«/think»«response»«/response»" + kKimiCall + "«/message»"));
    EXPECT_FALSE(Allows(matcher, "a«/think»«response»b«/response»«/message»"));
    EXPECT_FALSE(Allows(matcher, "a«/think»«response»12"));
  }
}

TEST_F(KimiTest, AForcedCallNamesEachValuesType) {
  Conversation conversation = Ask(kHi + "," + kTools + R"(, "reasoning_effort": "none")");
  conversation.tool_choice.required = true;
  GrammarMatcher matcher = Constrain(conversation);
  const std::string reply = "«/response»" + kKimiCall + "«/message»";
  EXPECT_TRUE(Allows(matcher, reply));
  EXPECT_FALSE(Allows(matcher, "b" + reply));
  EXPECT_FALSE(Allows(matcher, "«/response»«/message»"));
  for (const char* type : {"string", "array"}) {
    EXPECT_FALSE(Allows(matcher, std::regex_replace(reply, std::regex("number"), type)));
  }
}

TEST_F(KimiTest, StrictToolsLeaveTheModelFreeToTalk) {
  Conversation conversation = Ask(kHi + "," + kTools);
  conversation.tools[0]["function"]["strict"] = true;
  GrammarMatcher matcher = Constrain(conversation);
  const std::string talk = "a«/think»«response»b«/response»";
  EXPECT_TRUE(Allows(matcher, talk + "«/message»"));
  EXPECT_TRUE(Allows(matcher, talk + kKimiCall + "«/message»"));
  EXPECT_FALSE(Allows(
      matcher, talk + std::regex_replace(kKimiCall, std::regex("\"f"), "\"g") + "«/message»"));
}

TEST_F(KimiTest, ABudgetMayForceItsTagAfterAnyPartOfIt) {
  const std::vector<int32_t> tag = BudgetFor(9, Write(kHi).reply, kimi_).value().close_tag;
  EXPECT_EQ(tag, Ids("«/think»"));
  GrammarMatcher matcher =
      Constrain(Ask(kHi), {.kind = OutputFormat::Kind::kChoice, .texts = {"b"}});
  for (const std::string begun : {"", "«/", "«/th", "«/think"}) {
    const std::string reply = fmt::format("a{}«/think»«response»b«/response»«/message»", begun);
    EXPECT_TRUE(Allows(matcher, reply)) << begun;
    EXPECT_EQ(Hear(reply), (Reply{"a", "b"}));
  }
}

}  // namespace
}  // namespace ringlet::text
