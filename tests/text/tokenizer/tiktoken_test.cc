#include <sstream>
#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "tests/support/errors.h"
#include "text/tokenizer/tokenizer.h"

namespace ringlet::text {
namespace {

class TiktokenTest : public testing::Test {
 protected:
  static std::string Published(const std::string& name) {
    return ReadFile(RINGLET_TEST_DATA "/tokenizer/kimi/" + name, 1 << 20);
  }

  Tokenizer Open(const std::string& ranks, const std::string& config) const {
    WriteFile(folder_.path() / "tiktoken.model", ranks);
    WriteFile(folder_.path() / "tokenizer_config.json", config);
    return Tokenizer(folder_.path() / "tiktoken.model");
  }

  // The ids are those of the tiktoken package. See tests/oracle/make_encoder_cases.py.
  static void ExpectRecordedIds(const Tokenizer& tokenizer) {
    std::istringstream lines(Published("cases.jsonl"));
    int count = 0;
    for (std::string line; std::getline(lines, line); ++count) {
      const nlohmann::json sample = nlohmann::json::parse(line);
      const std::string text = sample["text"];
      EXPECT_EQ(nlohmann::json(tokenizer.Encode(text, /*add_special_tokens=*/true)), sample["ids"]);
    }
    EXPECT_GT(count, 0);
  }

  const ScratchFolder folder_;
  const std::string ranks_ = Published("tiktoken.model");
  const std::string config_ = Published("tokenizer_config.json");
};

TEST_F(TiktokenTest, GivesThePackagesIds) { ExpectRecordedIds(Open(ranks_, config_)); }

TEST_F(TiktokenTest, TakesTheFileAsWindowsSavesIt) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char byte : ranks_) saved += byte == '\n' ? "\r\n" : std::string{byte};
  ExpectRecordedIds(Open(saved + "\r\n \r\n", "\xEF\xBB\xBF" + config_));
  ExpectRecordedIds(Open(ranks_.substr(0, ranks_.size() - 1), config_));
}

TEST_F(TiktokenTest, TheRanksAreFollowedByReservedIds) {
  const Tokenizer tokenizer = Open(ranks_, config_);
  EXPECT_EQ(tokenizer.size(), 640 + 256);
  EXPECT_EQ(tokenizer.TokenBytes(643), "<|open|>");
  EXPECT_TRUE(tokenizer.IsControl(643) && !tokenizer.IsSpecial(643) && tokenizer.IsSpecial(642));
  EXPECT_EQ(tokenizer.TokenBytes(895), "<|reserved_token_895|>");
}

TEST_F(TiktokenTest, LongTextsAndRunsAreCutWhereKimiCutsThem) {
  const Tokenizer tokenizer = Open(ranks_, config_);
  const auto count = [&](const std::string& text) { return tokenizer.Encode(text, false).size(); };
  const auto cuts_hello = [&](const std::string& before) {
    return count(before + "Hello") > count(before) + 1;
  };
  ASSERT_EQ(count("Hello"), 1);
  EXPECT_FALSE(cuts_hello(" " + std::string(24'995, '7')));
  EXPECT_TRUE(cuts_hello(" " + std::string(24'996, '7')));
  std::string lines;
  while (lines.size() < 399'995) lines += "7777\n";
  EXPECT_FALSE(cuts_hello(lines));
  EXPECT_TRUE(cuts_hello(lines + "7"));
}

TEST_F(TiktokenTest, ABadLineIsNamed) {
  for (const char* line : {"YQ==", "YQ== x", "YQ== -1", "YQ= 640", "Y*== 640", "==== 640",
                           "YWJj 640 1", "YWJj 99999999999"}) {
    EXPECT_THAT([&] { Open(ranks_ + line, config_); },
                FailsWith("tiktoken.model: line 641 should be", "download the file again"))
        << line;
  }
  for (const auto& [line, message] :
       {std::pair<std::string, std::string>{"enp6 5", "repeats the rank 5"},
        {"enp6 641", "no line has the rank 640"},
        {"YQ== 640", "97 and 640 have the same token"},
        {std::string(1400, 'A') + " 640", "more than 1024 bytes"}}) {
    const std::string ranks = ranks_ + line;
    EXPECT_THAT([&] { Open(ranks, config_); }, FailsWith(message));
  }
}

TEST_F(TiktokenTest, AFileThatIsCutShortOrIsNotThereIsRefused) {
  EXPECT_THAT([&] { Open("", config_); }, FailsWith("the token for the byte 0x00"));
  EXPECT_THAT([&] { Open(ranks_.substr(0, ranks_.find(" 299\n") + 5), config_); },
              FailsWith("the 300 tokens of tiktoken.model", "Download both"));
  EXPECT_THAT([&] { Open("version https://git-lfs.github.com/spec/v1\n", config_); },
              FailsWith("LFS"));
  EXPECT_THAT([&] { Open(std::string((16 << 20) + 1, '\n'), config_); },
              FailsWith("tiktoken.model"));
}

TEST_F(TiktokenTest, BadAddedTokensAreRefused) {
  const auto with = [&](const std::string& tokens) {
    return [this, tokens] { Open(ranks_, R"({"added_tokens_decoder": )" + tokens + "}"); };
  };
  EXPECT_THAT(with("[]"), FailsWith("tokenizer_config.json", "should be an object"));
  EXPECT_THAT(with(R"({"5": {"content": "<a>"}})"), FailsWith("has the id 5", "640 to 895"));
  EXPECT_THAT(with(R"({"640": "<a>"})"), FailsWith("640.content should be a token"));
  EXPECT_THAT(with(R"({"640": {"content": "<a>"}, "641": {"content": "<a>"}})"),
              FailsWith("641 repeats"));
}

}  // namespace
}  // namespace ringlet::text
