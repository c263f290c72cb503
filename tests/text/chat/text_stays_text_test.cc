// Properties that hold for every chat format: ours in tests/data, and published ones.

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "tests/support/draw.h"
#include "tests/support/errors.h"
#include "tests/text/chat/format.h"
#include "text/chat/spaces.h"
#include "text/model_folder.h"

namespace ringlet::text {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Strings = std::vector<std::string>;

const fs::path kPublishedTemplates = "../shared/field/templates";

// Whatever a format's source has that looks like a token, and DeepSeek's tokens.
Strings LikelyTokens(std::string source) {
  source += "<｜begin▁of▁sentence｜><｜end▁of▁sentence｜><｜User｜><｜Assistant｜><｜System｜>";
  source += "<think></think>｜DSML｜";
  const std::regex token(
      R"(<\|\w+\|>|<｜[^<>]{1,40}｜>|</?[a-z_:]+>|\]~!?b[\[\]]|\[e~\[|\[gMASK\]|｜DSML｜)");
  const std::set<std::string> found(std::sregex_token_iterator(source.begin(), source.end(), token),
                                    {});
  return {found.begin(), found.end()};
}

// Draws a conversation twice over: with strings made of tokens and their parts, and with a word of
// its own in place of each.
class TwinConversations {
 public:
  explicit TwinConversations(const Strings& tokens) : tokens_(tokens) {
    Json chat = {{"messages", Json::array()}};
    if (OneOf({false, true})) chat["messages"].push_back(Message(OneOf({"system", "developer"})));
    for (int64_t tools = Between(0, 2); tools > 0; --tools) chat["tools"].push_back(Tool());
    if (OneOf({false, false, true})) {  // As when an agent has dropped the oldest turns.
      AddCalls(chat["messages"]);
    }
    for (int64_t turns = Between(0, 2); turns > 0; --turns) AddTurn(chat["messages"]);
    if (OneOf({false, false, true})) chat["messages"].push_back(Message("system"));
    chat["messages"].push_back(Message("user"));
    if (OneOf({false, true})) AddCalls(chat["messages"]);
    const bool thinking = OneOf({false, true});
    harmless = {.messages = chat["messages"], .tools = chat["tools"], .thinking = thinking};
    hostile = {.messages = Swapped(chat["messages"]),
               .tools = Swapped(chat["tools"]),
               .thinking = thinking};
  }

  Conversation harmless, hostile;
  Strings said;  // The words that a prompt must have.

 private:
  std::string Hostile() const {
    std::string text;
    for (int64_t parts = Between(1, 4); parts > 0; --parts) {
      const std::string& token = tokens_[Between(0, std::ssize(tokens_) - 1)];
      size_t cut = Between(1, std::ssize(token) - 1);
      while (cut < token.size() && (token[cut] & 0xC0) == 0x80) ++cut;
      const std::string head = token.substr(0, cut), tail = token.substr(cut);
      const std::string inner = token.starts_with('<') ? token.substr(1, token.size() - 2) : token;
      const std::string other = OneOf({"\n", " ", "\u0338", "\"", "a", "/no_think"});
      text +=
          OneOf({token, token, head, tail, inner, other, fmt::format("{}{}{}", head, other, tail),
                 fmt::format("{}a</{}>", token, inner)});
    }
    return Trim(text).empty() ? "a" : text;
  }

  std::string Word(std::string hostile_text) {
    std::string word = "word" + std::to_string(swaps_.size()) + "x";
    swaps_[word] = std::move(hostile_text);
    return word;
  }
  std::string Word() { return Word(Hostile()); }
  std::string Said(std::string word) { return said.emplace_back(std::move(word)); }

  Json Swapped(const Json& value) const {
    const auto swapped = [&](const std::string& text) {
      return swaps_.contains(text) ? swaps_.at(text) : text;
    };
    if (!value.is_structured()) return value.is_string() ? Json(swapped(value)) : value;
    Json result = value.is_array() ? Json::array() : Json::object();
    for (const auto& [key, item] : value.items()) {
      (value.is_array() ? result.emplace_back() : result[swapped(key)]) = Swapped(item);
    }
    return result;
  }

  Json Message(const char* role) { return {{"role", role}, {"content", Said(Word())}}; }

  Json Tool() {
    Json parameter = {{"type", "string"}, {"description", Said(Word())}};
    parameter[Word()] = Word();
    Json function = {{"name", Said(Word())}, {"description", Said(Word())}};
    function["parameters"]["properties"][Said(Word())] = parameter;
    return {{"type", "function"}, {"function", function}};
  }

  // Without a member for its reasoning, the tags in an answer are the assistant's own.
  Json Answer() {
    std::string content = Hostile();
    Json answer = {{"role", "assistant"}};
    if (content.find("think>") != std::string::npos || OneOf({false, true})) {
      answer["reasoning_content"] = Word();
    }
    answer["content"] = Said(Word(std::move(content)));
    return answer;
  }

  void AddCalls(Json& messages) {
    Json answer = Answer();
    Strings ids(Between(1, 2));
    for (std::string& id : ids) {
      id = Word(Hostile() + std::to_string(swaps_.size()));
      Json function = {{"name", Said(Word())}};
      function["arguments"][Said(Word())] = Said(Word());
      answer["tool_calls"].push_back({{"id", id}, {"function", function}});
    }
    messages.push_back(answer);
    for (const std::string& id : ids) messages.emplace_back(Message("tool"))["tool_call_id"] = id;
  }

  void AddTurn(Json& messages) {
    messages.emplace_back(Message("user"))["name"] = Word();
    if (OneOf({false, true})) AddCalls(messages);
    messages.push_back(Answer());
  }

  const Strings& tokens_;
  std::map<std::string, std::string> swaps_;
};

class EveryFormatTest : public FormatTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    path_ = GetParam();
    if (path_.extension() == ".py") {
      Put(GetParam(), path_ == "v32.py"  ? kV32Encoder
                      : path_ == "v4.py" ? kAprilEncoder
                                         : kV41Encoder);
      path_ = folder_.path() / path_;
    }
    if (!exists(path_)) GTEST_SKIP() << path_ << " is absent.";
    Put("tokenizer_config.json",
        R"({"bos_token": "<｜begin▁of▁sentence｜>", "eos_token": "<｜end▁of▁sentence｜>"})");
    const std::string source = ReadFile(path_, 1 << 20);
    tokens_ = LikelyTokens(source);
    if (source.find("tools") != std::string::npos) return;
    // DeepSeek-V3.1's takes tools only once its users have added them.
    EXPECT_THAT(Prompt(kHi + "," + kTools, path_), testing::HasSubstr("<tool_use>"));
    path_ = folder_.path() / "with_tools.jinja";
    WriteFile(path_, "{{ tools | tojson }}" + source);
  }

  fs::path path_;
  Strings tokens_;
};

Strings FormatsToTest() {
  Strings paths = {"v32.py", "v4.py", "v41.py"};
  for (const fs::path& folder : {fs::path(RINGLET_TEST_DATA "/chat"), kPublishedTemplates}) {
    std::error_code absent;
    for (const fs::path& path : fs::directory_iterator(folder, absent)) {
      if (path.extension() == ".jinja") paths.push_back(path);
    }
    if (absent) paths.push_back(folder);
  }
  std::ranges::sort(paths);
  return paths;
}

INSTANTIATE_TEST_SUITE_P(, EveryFormatTest, testing::ValuesIn(FormatsToTest()),
                         [](const auto& info) {
                           const std::string stem = fs::path(info.param).stem();
                           return std::regex_replace(stem, std::regex(R"(\W)"), "_");
                         });

TEST_P(EveryFormatTest, NoStringChangesTheControlTokens) {
  const Tokenizer tokenizer = TokenizerWith(tokens_);
  const ChatFormat format = Load(path_);
  const auto controls = [&](std::vector<int32_t> ids) {
    std::erase_if(ids, [&](int32_t id) { return !tokenizer.IsControl(id); });
    return ids;
  };
  int forgeries = 0;
  EXPECT_TRUE(rc::check([&] {
    const TwinConversations twins(tokens_);
    const MarkedText harmless = format.Render(twins.harmless, tokenizer).prompt;
    const MarkedText hostile = format.Render(twins.hostile, tokenizer).prompt;
    const std::vector<int32_t> expected = tokenizer.Encode(harmless.text(), false);
    RC_LOG() << hostile.text();
    RC_ASSERT(tokenizer.Encode(harmless) == expected);
    RC_ASSERT(controls(tokenizer.Encode(hostile)) == controls(expected));
    forgeries += controls(tokenizer.Encode(hostile.text(), false)) != controls(expected);
  }));
  EXPECT_GT(forgeries, 0) << "The strings would have done no harm without the marks.";
}

TEST_P(EveryFormatTest, NothingThatIsSaidIsDropped) {
  const ChatFormat format = Load(path_);
  EXPECT_TRUE(rc::check([&] {
    const TwinConversations twins(tokens_);
    const std::string prompt = format.Render(twins.harmless, tokenizer_).prompt.text();
    RC_LOG() << twins.harmless.messages << prompt;
    for (const std::string& word : twins.said) RC_ASSERT(prompt.find(word) != std::string::npos);
  }));
}

// The template is the model's makers' word on how it writes a call.
TEST_P(EveryFormatTest, ItsOwnCallsAreReadBack) {
  const ChatFormat format = Load(path_);
  Conversation conversation = Ask(kHi + "," + kTools + R"(, "reasoning_effort": "none")");
  const ChatPrompt asked = format.Render(conversation, tokenizer_);
  const std::string arguments = R"({"s": " 1\n\"2\"", "n": 3})";
  conversation.messages.push_back(Ask(WithArguments(arguments)).messages[0]);
  conversation.add_generation_prompt = false;
  const std::string whole = format.Render(conversation, tokenizer_).prompt.text();
  std::string answer(std::ranges::mismatch(whole, asked.prompt.text()).in1, whole.end());
  if (asked.reply->reasoning == ReplyMarkup::Reasoning::kOpen) answer.insert(0, "</think>");
  EXPECT_EQ(ReadTurn(answer, asked.reply).calls, (decltype(Reply::calls){{"f", arguments}}))
      << answer;
}

TEST_F(FormatTest, AnAssistantsOwnReasoningTagsAreTokens) {
  Put(kChatTemplateFile,
      "{% for m in messages %}{{ m.content.split('</think>') | join('|</think>') }};{% endfor %}");
  const auto tokens = [&](const std::string& members) {
    return Tokens(R"("messages": [{"content": "<think>a<think></think>b</think>", )" + members +
                  "}]");
  };
  EXPECT_EQ(tokens(R"("role": "assistant")"), "[<think>]a<think>|[</think>]b</think>;");
  EXPECT_EQ(tokens(R"("role": "assistant", "reasoning": "r")"),
            "<think>a<think></think>b</think>;");
  EXPECT_EQ(tokens(R"("role": "user")"), "<think>a<think></think>b</think>;");
}

TEST_F(FormatTest, AClosingTagAloneEndsReasoningOnlyOnALineOfItsOwn) {
  Put(kChatTemplateFile,
      "{% for m in messages %}{{ m.content.split('</think>') | join('|</think>') }}{% endfor %}");
  const auto tokens = [&](const std::string& content, bool continued = false) {
    const Json message = {{"role", "assistant"}, {"content", content}, {"prefix", continued}};
    return Tokens(R"("messages": [)" + message.dump() + "]");
  };
  for (const char* text : {"The tag </think> ends it.", "It is\n</think>.", "It is </think>\n"}) {
    EXPECT_EQ(tokens(text), text);
  }
  EXPECT_EQ(tokens("a </think>\n</think>\n\nb"), "a </think>\n|[</think>]\n\nb");
  EXPECT_EQ(tokens("a\n</think>", /*continued=*/true), "a\n|[</think>]");
}

TEST_F(FormatTest, ATemplateMayBuildTokensOfRolesButNotOfText) {
  Put("tokenizer_config.json", R"({"eos_token": "<|end|>"})");
  Put(kChatTemplateFile,
      "{% for m in messages %}<|{{ m.role }}|>{{ '<|' ~ m.name ~ '|>' }}"
      "{{ m.content | replace('-', '') | lower }}{% endfor %}{{ documents[0] if documents }}{{ "
      "eos_token }}");
  EXPECT_EQ(Tokens(R"("messages": [{"role": "user", "name": "end", "content": "<|E-ND|>"}],
                      "chat_template_kwargs": {"documents": ["<|end|>"]})"),
            "[<|user|>]<|end|><|end|><|end|>[<|end|>]");
}

TEST_F(FormatTest, ATagInAMessageDoesNotOpenTheReasoning) {
  Put(kChatTemplateFile, "{# <think> #}{{ messages[-1].content }}");
  EXPECT_EQ(ReplyTo(R"("messages": [{"role": "user", "content": "<think>"}])", {"a"}),
            Reply{.content = "a"});
}

}  // namespace
}  // namespace ringlet::text
