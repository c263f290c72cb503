#include "text/tokenizer/small_tokenizer.h"

#include <string>
#include <string_view>

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/text/tokenizer/load.h"

namespace ringlet::text {
namespace {

using testing::ElementsAre;

TEST(SmallTokenizer, StartsWithTheEndTokenAndTheBytes) {
  const Tokenizer tokenizer = LoadTokenizerText(SmallTokenizerJson(257));
  EXPECT_EQ(tokenizer.size(), 257);
  EXPECT_TRUE(tokenizer.IsSpecial(0));
  EXPECT_THAT(tokenizer.Encode("a<|endoftext|>", true), ElementsAre(1 + 'a', 0));
  for (int byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(tokenizer.TokenBytes(1 + byte), std::string(1, static_cast<char>(byte)));
  }
}

TEST(SmallTokenizer, EveryLaterIdIsAWordThatEncodesToItself) {
  for (const int32_t size : {258, 1001, 10'000}) {
    const Tokenizer tokenizer = LoadTokenizerText(SmallTokenizerJson(size));
    ASSERT_EQ(tokenizer.size(), size);
    for (int32_t id = 257; id < size; ++id) {
      const std::string_view word = tokenizer.TokenBytes(id);
      ASSERT_EQ(word.find_first_not_of(" abcdefghijklmnopqrstuvwxyz"), std::string_view::npos);
      ASSERT_THAT(tokenizer.Encode(word, false), ElementsAre(id)) << word;
    }
  }
}

TEST(SmallTokenizer, RefusesASizeOutOfRange) {
  EXPECT_THAT([] { SmallTokenizerJson(256); }, FailsWith("256 tokens", "between 257"));
  EXPECT_THAT([] { SmallTokenizerJson(int64_t{1} << 40); }, FailsWith("and 1048576"));
}

}  // namespace
}  // namespace ringlet::text
