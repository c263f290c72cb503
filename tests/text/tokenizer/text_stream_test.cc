#include "text/tokenizer/text_stream.h"

#include <cstdint>

#include <gmock/gmock.h>

#include "tests/text/tokenizer/load.h"
#include "text/tokenizer/small_tokenizer.h"

namespace ringlet::text {
namespace {

class TextStreamTest : public testing::Test {
 protected:
  std::string PushByte(uint8_t byte) { return stream.Push(1 + byte); }

  const Tokenizer tokenizer = LoadTokenizerText(SmallTokenizerJson(257));
  TextStream stream{tokenizer};
};

TEST(TextStream, JoinsAnEmojiSplitOverTwoTokens) {
  // The tokens are F0 9F and 98 80.
  const Tokenizer tokenizer = LoadTokenizerText(R"({
      "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
      "model": {"vocab": {"ðŁ": 0, "ĺĢ": 1}, "merges": []}})");
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.Push(0), "");
  EXPECT_EQ(stream.Push(1), "😀");
  EXPECT_EQ(stream.Finish(), "");
}

TEST_F(TextStreamTest, FlushesAnUnfinishedTailOnce) {
  EXPECT_EQ(PushByte(0xF0), "");
  EXPECT_EQ(PushByte(0x9F), "");
  EXPECT_EQ(stream.Finish(), "\uFFFD");
  EXPECT_EQ(stream.Finish(), "");
  EXPECT_EQ(PushByte('a'), "a");
}

TEST_F(TextStreamTest, ReplacesBytesAsSoonAsTheyCannotBeACharacter) {
  EXPECT_EQ(PushByte(0xFF), "\uFFFD");
  EXPECT_EQ(PushByte(0xED), "");
  EXPECT_EQ(PushByte(0xA0), "\uFFFD\uFFFD");
  EXPECT_EQ(PushByte(0xE2), "");
  EXPECT_EQ(PushByte(0x82), "");
  EXPECT_EQ(PushByte('x'), "\uFFFDx");
  EXPECT_EQ(stream.Finish(), "");
}

TEST_F(TextStreamTest, SkipsSpecialAndUnknownIdsEvenInsideACharacter) {
  EXPECT_EQ(PushByte(0xC3), "");
  EXPECT_EQ(stream.Push(0), "");
  EXPECT_EQ(stream.Push(257), "");
  EXPECT_EQ(PushByte(0xA9), "é");
}

}  // namespace
}  // namespace ringlet::text
