// DeepSeek-V3.2's encoder, and templates in the manners of Qwen3.8 and GLM-5.3.

#include "model/generation_defaults.h"
#include "tests/text/chat/recorded.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

const std::string kQwen38 = RINGLET_TEST_DATA "/chat/qwen38_style.jinja";
const std::string kGlm53 = RINGLET_TEST_DATA "/chat/glm53_style.jinja";

class FamilyTest : public FormatTest {
 protected:
  void PutV32() const {
    Put("config.json", R"({"model_type": "deepseek_v32"})");
    Put(kDeepseekV32EncoderFile, kV32Encoder);
  }

  // The word that the template writes for each effort, and - if it writes none.
  std::string Efforts(const std::string& chat_template) const {
    std::string words;
    for (const char* effort : {R"("minimal")", R"("low")", R"("medium")", R"("high")", R"("xhigh")",
                               R"("max")", "10", "100"}) {
      const std::string prompt = Prompt(kHi + R"(, "reasoning_effort": )" + effort, chat_template);
      const size_t at = prompt.find(": ");
      words +=
          at == std::string::npos ? " -" : prompt.substr(at + 1, prompt.find('<', at) - at - 1);
    }
    return words.substr(1);
  }
};

TEST_F(FamilyTest, V32PromptsAreThoseOfDeepseeksEncoder) {
  PutV32();
  const ChatFormat format = Load();
  for (const nlohmann::ordered_json& request : RecordedCases("deepseek_v32.jsonl")) {
    EXPECT_EQ(format.Render(ConversationOf(request), tokenizer_).prompt.text(),
              request["prompt"].get<std::string>());
  }
}

TEST_F(FamilyTest, V32ThinksOnlyIfAsked) {
  PutV32();
  EXPECT_EQ(ReplyTo(kHi, {"a"}), Reply{.content = "a"});
  EXPECT_EQ(ReplyTo(kHi + R"(, "reasoning_effort": 7)", {"a", "!</think>", "b"}),
            (Reply{"a", "b"}));
  EXPECT_EQ(Render(kHi).reply->calls, &DsmlV32Calls());
  EXPECT_THAT(Prompt(R"("reasoning_effort": "high", "messages": [{"role": "user", "content": "U"},
      {"role": "developer", "content": "S"}, {"role": "assistant", "content": "<think>a", "prefix": true}])"),
              EndsWith("｜>S<｜User｜>U<｜Assistant｜><think>a"));
}

TEST_F(FamilyTest, V32WithoutItsEncoderNamesItOrUsesATemplate) {
  Put("config.json", R"({"model_type": "deepseek_v32"})");
  EXPECT_THAT(Load().unusable(), HasSubstr("fetch encoding/encoding_dsv32.py"));
  Put(kChatTemplateFile, "{{ messages[0].content }}");
  EXPECT_EQ(Prompt(kHi), "hi");
}

TEST_F(FamilyTest, AnEffortBecomesTheNearestThatTheTemplateTakes) {
  EXPECT_EQ(Efforts(kQwen38), "low low - xhigh xhigh xhigh low xhigh");
  EXPECT_EQ(Efforts(kGlm53), "Low Low High High Max Max Low Max");
}

TEST_F(FamilyTest, AnEffortStaysIfTheTemplateTakesAnyOrDoesNotNameItsDefault) {
  EXPECT_EQ(Efforts("{{ messages[0].content }}: {{ reasoning_effort }}<"),
            "minimal low medium high xhigh max 10 100");
  EXPECT_EQ(Efforts("{{ messages[0].content }}{{ ': most<' if reasoning_effort == 'max' }}"),
            "- - - - - most - -");
}

TEST_F(FamilyTest, ThinkingIsOpenAtThePromptsEndUnlessItIsSwitchedOff) {
  for (const std::string& source : {kQwen38, kGlm53}) {
    EXPECT_EQ(ReadTurn("a</think>b", Render(kHi, source).reply), (Reply{"a", "b"}));
    for (const char* off : {R"(, "reasoning_effort": "none")",
                            R"(, "chat_template_kwargs": {"enable_thinking": false})"}) {
      EXPECT_THAT(Prompt(kHi + off, source), testing::ContainsRegex(R"(<think>\s*</think>\s*$)"));
      EXPECT_EQ(ReadTurn("b", Render(kHi + off, source).reply), Reply{.content = "b"});
    }
  }
  EXPECT_EQ(Render(kHi, kQwen38).reply->calls, &QwenCoderCalls());
  EXPECT_EQ(Render(kHi, kGlm53).reply->calls, &GlmCalls());
}

TEST_F(FamilyTest, ReasoningInTheContentIsWrittenOnce) {
  const auto after = [](const std::string& members) {
    return R"("messages": [{"role": "user", "content": "U"}, {"role": "assistant", )" + members +
           "}]";
  };
  for (const std::string& source : {kQwen38, kGlm53}) {
    EXPECT_EQ(Prompt(after(R"("content": "<think>a</think>b")"), source),
              Prompt(after(R"("content": "b", "reasoning": "a")"), source));
  }
}

TEST_F(FamilyTest, ATemplateThatNeedsAQuestionGetsAnEmptyOne) {
  EXPECT_THAT(Prompt(R"("messages": [{"role": "system", "content": "S"}])", kQwen38),
              HasSubstr("S<|im_end|>\n<|im_start|>user\n<|im_end|>\n<|im_start|>assistant"));
}

TEST_F(FamilyTest, TheTokenizersEosStopsAReplyToo) {
  const auto stops = [&](const std::string& overrides = "") {
    return model::ReadGenerationDefaults(folder_.path(), {.overrides = overrides}).stop_tokens;
  };
  Put("config.json", R"({"text_config": {"eos_token_id": 4}})");
  Put("tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  EXPECT_THAT(stops(), ElementsAre(4));
  Put("tokenizer.json", R"({"added_tokens": [{"id": 6, "content": "<|im_end|>"}]})");
  EXPECT_THAT(stops(), ElementsAre(4, 6));
  EXPECT_THAT(stops(R"({"eos_token_id": 9})"), ElementsAre(9));
  Put("tokenizer_config.json", R"({"eos_token": {"content": "<|endoftext|>"},
      "added_tokens_decoder": {"20": {"content": "<|endoftext|>"}}})");
  Put("generation_config.json", R"({"eos_token_id": [20, 27, 29]})");
  EXPECT_THAT(stops(), ElementsAre(20, 27, 29));
  Put("tokenizer_config.json", "{");
  EXPECT_THAT(stops(), ElementsAre(20, 27, 29));
}

}  // namespace
}  // namespace ringlet::text
