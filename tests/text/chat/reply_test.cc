#include "tests/text/chat/reply.h"

#include <algorithm>
#include <ctime>
#include <memory>
#include <tuple>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/support/draw.h"
#include "tests/text/tokenizer/load.h"
#include "text/chat/reply_markup.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

using Json = nlohmann::ordered_json;
using Kind = ReplyPiece::Kind;
using Reasoning = ReplyMarkup::Reasoning;
using Tokens = std::vector<std::string>;

// A tokenizer that has the given tokens, and their ids in it.
struct Spelled {
  Tokenizer tokenizer;
  std::vector<int32_t> ids;
};

Spelled Spell(const Tokens& tokens) {
  Json file = Json::parse(R"({"added_tokens": [], "decoder": {"type": "ByteLevel"},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"type": "BPE", "vocab": {"unused": 0}, "merges": []}})");
  Json& vocabulary = file["model"]["vocab"];
  std::vector<int32_t> ids;
  for (const std::string& token : tokens) {
    const bool special = token.starts_with('!');
    const std::string spelling = special ? token.substr(1) : SpellBytes(token);
    const auto [entry, is_new] = vocabulary.emplace(spelling, vocabulary.size());
    ids.push_back(entry->get<int32_t>());
    if (!special || !is_new) continue;
    file["added_tokens"].push_back({{"id", ids.back()}, {"content", spelling}, {"special", true}});
  }
  return {LoadTokenizerText(file.dump()), ids};
}

void Join(const std::vector<ReplyPiece>& pieces, Reply& reply) {
  for (const ReplyPiece& piece : pieces) {
    EXPECT_FALSE(piece.text.empty());
    EXPECT_EQ(ValidUtf8Prefix(piece.text), piece.text.size()) << piece.text;
    if (piece.kind == Kind::kReasoning) reply.reasoning += piece.text;
    if (piece.kind == Kind::kContent) reply.content += piece.text;
    if (piece.kind == Kind::kCallName) reply.calls.emplace_back(piece.text, "");
    if (piece.kind == Kind::kCallArguments)
      reply.calls.at(reply.calls.size() - 1).second += piece.text;
  }
}

// What has come out after each token, and then after Finish.
std::vector<Reply> Stream(const Tokens& tokens, const ReplySyntax& syntax,
                          const ReplyOptions& options = {}, bool turn_ended = false) {
  const Spelled spelled = Spell(tokens);
  ReplyReader reader(spelled.tokenizer, syntax, options);
  std::vector<Reply> history;
  Reply reply;
  for (size_t i = 0; i <= tokens.size(); ++i) {
    std::vector<ReplyPiece> pieces;
    i < tokens.size() ? reader.Push(spelled.ids[i], pieces) : reader.Finish(pieces, turn_ended);
    Join(pieces, reply);
    reply.stopped_by = reader.stopped_by();
    history.push_back(reply);
  }
  return history;
}

Tokens Contents(const std::vector<Reply>& history) {
  Tokens contents;
  for (const Reply& reply : history) contents.push_back(reply.content);
  return contents;
}

ReplySyntax Thinking(Reasoning reasoning, bool follows_tag) {
  return std::make_shared<ReplyMarkup>(
      ReplyMarkup{.reasoning = reasoning, .follows_tag = follows_tag});
}

TEST(ReplyTextTest, ACharacterSplitOverTokensComesOutWhole) {
  EXPECT_EQ(Contents(Stream({"\xF0\x9F", "\x98\x80"}, nullptr)), (Tokens{"", "😀", "😀"}));
}

TEST(ReplyTextTest, AnUnfinishedTailIsFlushedOnce) {
  EXPECT_EQ(Contents(Stream({"a\xF0\x9F"}, nullptr)), (Tokens{"a", "a\uFFFD"}));
  EXPECT_EQ(Read("a\xF0\x9F", Thinking(Reasoning::kOpen, false)), Reply{.reasoning = "a\uFFFD"});
}

TEST(ReplyTextTest, APlainCompletionIsAllContent) {
  const std::string text = "<think>a</think>\n<tool_call>{\"name\": \"f\"}</tool_call>\n";
  EXPECT_EQ(Read(text, nullptr), Reply{.content = text});
}

TEST(ReplyTextTest, SpecialTokensAreSkippedUnlessWantedOrMarkup) {
  const Tokens tokens = {"a", "!</think>", "b", "!<|end|>"};
  EXPECT_EQ(ReadReply(tokens, nullptr).content, "ab");
  EXPECT_EQ(ReadReply(tokens, nullptr, {.skip_special_tokens = false}).content,
            "a</think>b<|end|>");
  EXPECT_EQ(ReadReply(tokens, Thinking(Reasoning::kOpen, false)), (Reply{"a", "b"}));
  EXPECT_EQ(ReadReply({"!<think>", "a", "!</think>"}, Thinking(Reasoning::kMayOpen, false)),
            Reply{.reasoning = "a"});
  EXPECT_EQ(ReadReply({"<", "!｜DSML｜", " calls><", "!｜DSML｜", " invoke name=\"g\"></",
                       "!｜DSML｜", " invoke></", "!｜DSML｜", " calls>", "!<|end|>"},
                      Calling(DsmlCalls())),
            (Reply{.calls = {{"g", "{}"}}}));
}

TEST(StopTest, OneSplitOverTokensLeaksNothing) {
  const auto history = Stream({"one E", "N", "D two", "three\xF0"}, nullptr, {{"END"}});
  EXPECT_THAT(Contents(history), testing::Each("one "));
  EXPECT_EQ(history[1].stopped_by, std::nullopt);
  EXPECT_EQ(history[2].stopped_by, "END");
}

TEST(StopTest, OneAmongSixDraftTokensShowsAtTheTokenThatMadeIt) {
  const auto history = Stream({"a", "b", "c.", "d", "e", "f"}, nullptr, {{"."}});
  const auto stopped = [](const Reply& reply) { return reply.stopped_by.has_value(); };
  EXPECT_EQ(std::ranges::find_if(history, stopped) - history.begin(), 2);
  EXPECT_EQ(history.back().content, "abc");
}

TEST(StopTest, AFalseStartIsReleasedAtOnce) {
  EXPECT_EQ(Contents(Stream({"aa", "a", "c", "a"}, nullptr, {{"aab"}})),
            (Tokens{"", "a", "aaac", "aaac", "aaaca"}));
}

TEST(StopTest, ItCanBeIncluded) {
  EXPECT_EQ(Read("a--b", nullptr, {.stop_strings = {"--"}, .include_stop_string = true}),
            (Reply{.content = "a--", .stopped_by = "--"}));
}

TEST(StopTest, ItCountsOnlyAfterTheReasoning) {
  const Reply expected{.reasoning = "a END b", .content = "c ", .stopped_by = "END"};
  const ReplyOptions options{{"END", "\n", ">"}};
  EXPECT_EQ(Read("a END b</think>c END d", Thinking(Reasoning::kOpen, false), options), expected);
  EXPECT_EQ(
      Read("<think>\na END b\n</think>\n\nc END d", Thinking(Reasoning::kMayOpen, true), options),
      expected);
}

TEST(StopTest, HalfACharacterIsNoStop) {
  EXPECT_EQ(Read("😀", nullptr, {{"\x98\x80"}}), Reply{.content = "😀"});
}

TEST(StopTest, AgreesWithAPlainSearch) {
  EXPECT_TRUE(rc::check([] {
    const auto word = [](int64_t longest) {
      std::string text(Between(1, longest), ' ');
      for (char& letter : text) letter = OneOf({'a', 'a', 'b'});
      return text;
    };
    const std::string text = word(30);
    const Tokens stops = {word(6) + "b", word(8) + "ba", word(9) + "aa"};
    Reply expected{.content = text};
    for (size_t end = 1; end <= text.size() && !expected.stopped_by; ++end) {
      for (const std::string& stop : stops) {
        if (text.substr(0, end).ends_with(stop) && end - stop.size() < expected.content.size()) {
          expected = {.content = text.substr(0, end - stop.size()), .stopped_by = stop};
        }
      }
    }
    RC_ASSERT(Read(text, nullptr, {stops}) == expected);
  }));
}

TEST(ReasoningTest, NewlinesNextToItsTagsAreMarkup) {
  const std::string text = "\n a\n\n</think>\n\n b\n";
  EXPECT_EQ(Read(text, Thinking(Reasoning::kOpen, false)), (Reply{"\n a", " b\n"}));
  EXPECT_EQ(Read(text, Thinking(Reasoning::kOpen, true)), (Reply{" a", " b\n"}));
}

TEST(ReasoningTest, ItOpensOnlyAtTheStartAndClosesOnce) {
  const ReplySyntax syntax = Thinking(Reasoning::kMayOpen, false);
  EXPECT_EQ(Read("\n<think>a</think>b</think>", syntax), (Reply{"a", "b</think>"}));
  EXPECT_EQ(Read("<think>a</thi", syntax), Reply{.reasoning = "a</thi"});
  for (const std::string text : {"a<think>b</think>", " <thin", "<thinker>", "\n"}) {
    EXPECT_EQ(Read(text, syntax), Reply{.content = text});
  }
}

// The same two calls in each syntax.
struct Sample {
  const char* name;
  const CallGrammar& (*grammar)();
  std::string text;
};

void PrintTo(const Sample& sample, std::ostream* out) { *out << sample.name; }

const std::string kValue = " é\n\"<b>\\ }";
const std::string kArguments = R"({"s": " é\n\"<b>\\ }", "n": [1, 2]})";
const std::vector<Sample> kSamples = {
    {"V4", DsmlCalls,
     "\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n"
     "<｜DSML｜parameter name=\"s\" string=\"true\">" +
         kValue +
         "</｜DSML｜parameter>\n"
         "<｜DSML｜parameter name=\"n\" string=\"false\">[1, "
         "2]</｜DSML｜parameter>\n</｜DSML｜invoke>\n"
         "<｜DSML｜invoke name=\"g\">\n\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>"},
    {"V41", DsmlCalls,
     "\n\n<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"f\">\n"
     "<｜DSML｜ parameter name=\"s\" string=\"true\">" +
         kValue +
         "</｜DSML｜ parameter>\n"
         "<｜DSML｜ parameter name=\"n\" string=\"false\">[1, 2]</｜DSML｜ parameter>\n</｜DSML｜ "
         "invoke>\n"
         "<｜DSML｜ invoke name=\"g\">\n</｜DSML｜ invoke>\n</｜DSML｜ calls>"},
    {"V3", DeepseekV3Calls,
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n" + kArguments +
         "\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>g\n```json\n{}\n```"
         "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"V31", DeepseekV31Calls,
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>" + kArguments +
         "<｜tool▁call▁end｜><｜tool▁call▁begin｜>g<｜tool▁sep｜>{}<｜tool▁call▁end｜><"
         "｜tool▁calls▁end｜>"},
    {"Minimax", MinimaxCalls,
     "\n<minimax:tool_call>\n<invoke name=\"f\">\n<parameter name=\"s\">" + kValue +
         "</parameter>\n<parameter name=\"n\">[1, 2]</parameter>\n</invoke>\n"
         "<invoke name=\"g\">\n</invoke>\n</minimax:tool_call>"},
    {"QwenCoder", QwenCoderCalls,
     "\n\n<tool_call>\n<function=f>\n<parameter=s>\n" + kValue +
         "\n</parameter>\n<parameter=n>\n[1, 2]\n</parameter>\n</function>\n</tool_call>\n"
         "<tool_call>\n<function=g>\n</function>\n</tool_call>"},
    {"Glm", GlmCalls,
     "\n<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>" + kValue +
         "</arg_value><arg_key>n</arg_key><arg_value>[1, 2]</arg_value></tool_call>"
         "<tool_call>g</tool_call>"},
    {"Kimi", KimiCalls,
     R"(<|open|>tools<|sep|><|open|>call tool="f" index="1"<|sep|>)"
     R"(<|open|>argument key="s" type="string"<|sep|>)" +
         kValue +
         R"(<|close|>argument<|sep|><|open|>argument key="n" type="array"<|sep|>[1, 2])"
         R"(<|close|>argument<|sep|><|close|>call<|sep|><|open|>call tool="g" index="2"<|sep|>)"
         "<|close|>call<|sep|><|close|>tools<|sep|>"},
    {"Granite", GraniteCalls,
     R"(<|tool_call|>[{"name": "f", "arguments": )" + kArguments +
         R"(}, {"arguments": {}, "name": "g"}])"},
    {"Llama", LlamaCalls,
     R"(<|python_tag|>{"name": "f", "parameters": )" + kArguments +
         R"(}; {"type": "function", "name": "g", "parameters": {}})"},
    {"Qwen", QwenCalls,
     "\n<tool_call>\n{\"name\": \"f\", \"arguments\": " + kArguments +
         "}\n</tool_call>\n<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>"},
};

class CallTest : public testing::TestWithParam<Sample> {
 protected:
  const std::string& calls_ = GetParam().text;
  const ReplySyntax syntax_ = Calling(GetParam().grammar(), Reasoning::kOpen);
};

INSTANTIATE_TEST_SUITE_P(, CallTest, testing::ValuesIn(kSamples),
                         testing::PrintToStringParamName());

TEST_P(CallTest, ACutAtAnyByteChangesNothing) {
  const std::string text = "why</think>a < b" + calls_ + "\n";
  const Reply expected{"why", "a < b", {{"f", kArguments}, {"g", "{}"}}};
  for (size_t cut = 1; cut < text.size(); ++cut) {
    ASSERT_EQ(ReadReply({text.substr(0, cut), text.substr(cut)}, syntax_), expected) << cut;
  }
}

TEST_P(CallTest, ArgumentsStreamAndAnUnfinishedCallIsNotMadeWhole) {
  const auto history = Stream({"</think>" + calls_.substr(0, calls_.find("é") + 2)}, syntax_);
  EXPECT_THAT(history, testing::Each(Reply{.calls = {{"f", R"({"s": " é)"}}}));
}

TEST_P(CallTest, TextAfterTheCallsIsContent) {
  EXPECT_EQ(Read("</think>" + calls_ + "\nDone.", syntax_).content, "\nDone.");
}

TEST_P(CallTest, CallsInTheReasoningCountIfTheTurnEndsWithThem) {
  const Reply called{"why", "", {{"f", kArguments}, {"g", "{}"}}};
  EXPECT_EQ(ReadTurn("why" + calls_, syntax_), called);
  EXPECT_EQ(ReadTurn("why" + calls_ + "\n</think>\n", syntax_), called);
  EXPECT_EQ(ReadTurn("why" + calls_ + "\n</think>\nNo.", syntax_), (Reply{"why" + calls_, "No."}));
  EXPECT_EQ(Read("why" + calls_, syntax_), Reply{.reasoning = "why" + calls_});  // Cut off.
  const std::string draft = "why" + calls_ + " or not";
  EXPECT_EQ(Stream({draft}, syntax_).front().reasoning, draft);
  EXPECT_EQ(ReadTurn(draft + "</think>" + calls_, syntax_), (Reply{draft, "", called.calls}));
}

TEST_P(CallTest, StopStringsCountOnlyInTheContent) {
  EXPECT_EQ(Read("</think>a" + calls_ + " b, c", syntax_, {{","}}),
            (Reply{"", "a b", {{"f", kArguments}, {"g", "{}"}}, ","}));
}

TEST_P(CallTest, ACallThatEndsBeforeItsArgumentsIsContent) {
  size_t name = calls_.find("\"f\"") + 1;
  if (name == 0) name = std::min(calls_.find("sep"), calls_.find('f') + 1);
  for (size_t size = 1; size <= name; ++size) {
    const std::string text = calls_.substr(0, size);
    if (ValidUtf8Prefix(text) < size) continue;
    ASSERT_EQ(ReadReply({text}, Calling(GetParam().grammar())), Reply{.content = text});
  }
}

TEST_P(CallTest, DamageLosesNoTextHoweverItIsCut) {
  EXPECT_TRUE(rc::check([&] {
    std::string text = "why" + calls_ + "</think>so" + calls_ + calls_;
    const auto place = [&] { return Between(0, std::ssize(text) - 1); };
    for (int64_t edits = Between(0, 3); edits > 0; --edits) {
      const std::string copied = text.substr(place(), Between(0, 30));
      const int64_t at = place();
      text.replace(at, Between(0, 8), copied);
    }
    // A byte that nothing else has, so it can be counted wherever it comes out.
    const int64_t marks = Between(0, 3);
    for (int64_t i = 0; i < marks; ++i) text.insert(place(), "@");
    Tokens tokens;
    for (size_t at = 0; at < text.size(); at += tokens.back().size()) {
      tokens.push_back(text.substr(at, Between(1, 12)));
    }

    const bool turn_ended = OneOf({false, true});
    const Reply reply = ReadReply(tokens, syntax_, {}, turn_ended);
    RC_ASSERT(reply == ReadReply({text}, syntax_, {}, turn_ended));
    std::string all = reply.reasoning + reply.content;
    for (const auto& [name, arguments] : reply.calls) all += name + arguments;
    RC_ASSERT(std::ranges::count(all, '@') == marks);
  }));
}

// Each reply keeps something undecided for half a million tokens. Looking at all of that for each
// token would take minutes.
TEST(ReplyWorkTest, ItGrowsInProportionToTheReply) {
  constexpr int kTokens = 500'000;
  const std::string invoke = "<minimax:tool_call><invoke name=\"f\">";
  const std::vector<std::pair<Tokens, ReplySyntax>> replies = {
      {{"a", "    "}, nullptr},
      {{" ", "    "}, Thinking(Reasoning::kMayOpen, true)},
      {{invoke, "\n\n\n\n"}, Calling(MinimaxCalls())},
      {{invoke + "<parameter name=\"n\">", "[[[["}, Calling(MinimaxCalls())},
      {{R"(<tool_call>{"arguments": )", "{{{{"}, Calling(QwenCalls())}};
  for (const auto& [tokens, syntax] : replies) {
    const Spelled spelled = Spell(tokens);
    const std::clock_t start = std::clock();
    ReplyReader reader(spelled.tokenizer, syntax, {{std::string(kTokens, ' ') + "b"}});
    std::vector<ReplyPiece> pieces;
    for (int i = 0; i <= kTokens; ++i) reader.Push(spelled.ids[i == 0 ? 0 : 1], pieces);
    reader.Finish(pieces);
    EXPECT_LT(std::clock() - start, 10 * CLOCKS_PER_SEC) << tokens[0];
    Reply reply;
    Join(pieces, reply);
    EXPECT_EQ(reply.content.size(), tokens[0].size() + kTokens * tokens[1].size());
  }
}

}  // namespace

void PrintTo(const Reply& reply, std::ostream* out) {
  *out << testing::PrintToString(
      std::tie(reply.reasoning, reply.content, reply.calls, reply.stopped_by));
}

Reply ReadReply(const Tokens& tokens, const ReplySyntax& syntax, const ReplyOptions& options,
                bool turn_ended) {
  return Stream(tokens, syntax, options, turn_ended).back();
}

Reply Read(const std::string& text, const ReplySyntax& syntax, const ReplyOptions& options,
           bool turn_ended) {
  Tokens bytes;
  for (const char byte : text) bytes.emplace_back(1, byte);
  Reply whole = ReadReply({text}, syntax, options, turn_ended);
  EXPECT_EQ(ReadReply(bytes, syntax, options, turn_ended), whole);
  return whole;
}

Reply ReadTurn(const std::string& text, const ReplySyntax& syntax) {
  return Read(text, syntax, {}, /*turn_ended=*/true);
}

ReplySyntax Calling(const CallGrammar& grammar, Reasoning reasoning) {
  const Json tools = Json::parse(R"([{"function": {"name": "f", "parameters": {
      "$defs": {"Point": {"type": "object"}, "Loop": {"anyOf": [{"$ref": "#/$defs/Loop"}]}},
      "properties": {
        "s": {"type": "string"}, "n": {"type": "array"}, "i": {"type": "integer"},
        "b": {"type": "boolean"}, "maybe": {"type": ["string", "null"]},
        "either": {"anyOf": [{"type": "number"}, {"type": "string"}]}, "level": {"enum": [1, 2]},
        "point": {"$ref": "#/$defs/Point"}, "loop": {"$ref": "#/$defs/Loop"}, "odd": 7}}}},
      {"function": {"name": "g"}}])");
  return std::make_shared<ReplyMarkup>(
      ReplyMarkup{.reasoning = reasoning, .calls = &grammar, .tools = ReadParameterTypes(tools)});
}

}  // namespace ringlet::text
