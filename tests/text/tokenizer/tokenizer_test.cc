#include "text/tokenizer/tokenizer.h"

#include <ctime>
#include <fstream>
#include <future>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <rapidcheck.h>

#include "tests/support/errors.h"
#include "tests/text/tokenizer/decode.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::text {
namespace {

using Ids = std::vector<int32_t>;

std::string DataPath(const std::string& name) { return RINGLET_TEST_DATA "/tokenizer/" + name; }

std::vector<nlohmann::json> ReadCases(const std::string& family) {
  std::vector<nlohmann::json> cases;
  std::ifstream file(DataPath(family + ".cases.jsonl"));
  for (std::string line; std::getline(file, line);) cases.push_back(nlohmann::json::parse(line));
  EXPECT_FALSE(cases.empty());
  return cases;
}

std::string Repeat(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

class Family : public testing::TestWithParam<std::string> {
 protected:
  const Tokenizer tokenizer{DataPath(GetParam() + ".json")};
};

INSTANTIATE_TEST_SUITE_P(Tokenizer, Family,
                         testing::Values("smollm2", "qwen", "deepseek", "minimax", "granite4",
                                         "llama3", "options"),
                         [](const auto& info) { return info.param; });

TEST_P(Family, EncodesAsHuggingFaceDoes) {
  for (const nlohmann::json& expected : ReadCases(GetParam())) {
    if (!expected.contains("text")) continue;
    const std::string text = expected["text"];
    EXPECT_EQ(tokenizer.Encode(text, false), expected["ids"].get<Ids>()) << text;
    EXPECT_EQ(tokenizer.Encode(text, true), expected["ids_with_special"].get<Ids>()) << text;
  }
}

TEST_P(Family, DecodesAsHuggingFaceDoes) {
  for (const nlohmann::json& expected : ReadCases(GetParam())) {
    EXPECT_EQ(Decode(tokenizer, expected["ids"].get<Ids>()),
              expected["decoded"].get<std::string>());
  }
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer(DataPath("qwen.json"));
  const std::vector<nlohmann::json> cases = ReadCases("qwen");
  const auto encode_all = [&] {
    for (const nlohmann::json& expected : cases) {
      if (!expected.contains("text")) continue;
      EXPECT_EQ(tokenizer.Encode(expected["text"].get<std::string>(), false),
                expected["ids"].get<Ids>());
    }
  };
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) thread = std::async(std::launch::async, encode_all);
  for (auto& thread : threads) thread.get();
}

TEST(Tokenizer, AnyTextSurvivesTheRoundTrip) {
  const auto code_point =
      rc::gen::oneOf(rc::gen::cast<int>(rc::gen::elementOf(std::string(" \t\r\n'set1="))),
                     rc::gen::inRange(0, 0x800), rc::gen::inRange(0x800, 0xD800),
                     rc::gen::inRange(0xE000, 0x110000));
  const auto texts = rc::gen::container<std::vector<int>>(rc::gen::resize(100, code_point));
  // The other families normalise, or drop bytes.
  for (const std::string family : {"deepseek", "granite4", "llama3"}) {
    const Tokenizer tokenizer(DataPath(family + ".json"));
    EXPECT_TRUE(rc::check(family, [&] {
      std::string text;
      for (const int c : *texts) AppendUtf8(c, text);
      RC_ASSERT(Decode(tokenizer, tokenizer.Encode(text, true)) == text);
    }));
  }
}

// Each text takes well under a second, and a quadratic step would take many minutes.
TEST(Tokenizer, MegabyteRunsAreQuick) {
  const Tokenizer tokenizer(DataPath("minimax.json"));
  for (const char* unit : {"ab", "A", " ", " \n", "=", "\u0301\u0323"}) {
    const std::string text = "7" + Repeat(unit, 1 << 20) + "7";
    const std::clock_t start = std::clock();
    const Ids ids = tokenizer.Encode(text, false);
    EXPECT_LT(std::clock() - start, 30 * CLOCKS_PER_SEC) << unit;
    EXPECT_EQ(Decode(tokenizer, ids).size(), text.size()) << unit;
  }
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer(DataPath("qwen.json"));
  for (const char* text : {"ab\xFF", "ab\x80", "ab\xC0\x80", "ab\xE0\x9F\xBF", "ab\xED\xA0\x80",
                           "ab\xF0\x8F\xBF\xBF", "ab\xF4\x90\x80\x80", "ab\xF0\x9F", "ab\xC3 "}) {
    EXPECT_THAT([&] { tokenizer.Encode(text, false); }, FailsWith("not valid UTF-8 at byte 2"));
  }
}

TEST(Tokenizer, SpellsTokensAsTheFileDoes) {
  const Tokenizer tokenizer(DataPath("deepseek.json"));
  const auto spelling = [&](std::string_view text) {
    return tokenizer.TokenSpelling(tokenizer.Encode(text, /*add_special_tokens=*/false).at(0));
  };
  EXPECT_EQ(spelling(" "), "Ġ");
  EXPECT_EQ(spelling("<｜User｜>"), "<｜User｜>");
  EXPECT_EQ(tokenizer.TokenSpelling(-1), "");
}

TEST(Tokenizer, DescribesItsIds) {
  const Tokenizer tokenizer(DataPath("deepseek.json"));
  const auto added =
      nlohmann::json::parse(std::ifstream(DataPath("deepseek.json")))["added_tokens"];
  for (const nlohmann::json& token : added) {
    EXPECT_EQ(tokenizer.TokenBytes(token["id"]), token["content"].get<std::string>());
    EXPECT_EQ(tokenizer.IsSpecial(token["id"]), token["special"].get<bool>());
  }
  const int32_t size = added.back()["id"].get<int32_t>() + 1;
  EXPECT_EQ(tokenizer.size(), size);
  for (const int32_t id : {-1, size}) {
    EXPECT_EQ(tokenizer.TokenBytes(id), "");
    EXPECT_FALSE(tokenizer.IsSpecial(id));
  }
}

}  // namespace
}  // namespace ringlet::text
