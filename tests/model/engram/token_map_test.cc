#include "model/engram/token_map.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/file.h"
#include "core/units.h"
#include "model/engram/token_key.h"
#include "tests/support/errors.h"
#include "tests/text/tokenizer/load.h"

namespace ringlet::model {
namespace {

using Json = nlohmann::json;

constexpr const char* kTokenizer = RINGLET_TEST_DATA "/engram/tokenizer.json";

// Written by tests/oracle/make_engram_cases.py.
Json Expected() { return Json::parse(ReadFile(RINGLET_TEST_DATA "/engram/token_map.json", kMiB)); }

TEST(TokenMap, KeysAreThoseOfHuggingFacesNormalizers) {
  const Json keys = Expected()["keys"];
  ASSERT_FALSE(keys.empty());
  for (const auto& [text, key] : keys.items()) EXPECT_EQ(Json(TokenKey(text)), key) << text;
}

TEST(TokenMap, IsThatOfHuggingFace) {
  const text::Tokenizer tokenizer(kTokenizer);
  EXPECT_EQ(MakeTokenMap(tokenizer, tokenizer.size()),
            Expected()["map"].get<std::vector<int32_t>>());
}

TEST(TokenMap, StopsAtTheModelsVocabulary) {
  auto expected = Expected()["map"].get<std::vector<int32_t>>();
  expected.resize(300);
  EXPECT_EQ(MakeTokenMap(text::Tokenizer(kTokenizer), 300), expected);
}

TEST(TokenMap, RefusesATokenizerThatLacksIds) {
  const text::Tokenizer tokenizer(kTokenizer);
  EXPECT_THAT([&] { MakeTokenMap(tokenizer, tokenizer.size() + 1); },
              FailsWith(fmt::format("no token with id {},", tokenizer.size()), "published"));

  Json with_gap = Json::parse(ReadFile(kTokenizer, kMiB));
  with_gap.erase("added_tokens");
  const int gap = with_gap["model"]["vocab"]["a"];
  with_gap["model"]["vocab"].erase("a");
  EXPECT_THAT([&] { MakeTokenMap(text::LoadTokenizerText(with_gap.dump()), 300); },
              FailsWith(fmt::format("no token with id {},", gap)));
}

}  // namespace
}  // namespace ringlet::model
