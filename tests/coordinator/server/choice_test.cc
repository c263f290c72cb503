#include "coordinator/server/frontend/choice.h"

#include <gtest/gtest.h>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "text/tokenizer/small_tokenizer.h"

namespace ringlet::coordinator {
namespace {

class ChoiceTest : public testing::Test {
 protected:
  // One step that gives a token for each byte.
  Delta Read(const Job& job, std::string_view bytes, std::optional<FinishReason> finish = {}) {
    Progress progress{.finish = finish};
    for (const unsigned char byte : bytes) progress.sampled.push_back({{1 + byte, 0}});
    return Choice(tokenizer_, nullptr, job).Read(progress);
  }

  static std::string TextOf(const Delta& delta) {
    std::string text;
    for (const text::ReplyPiece& piece : delta.pieces) text += piece.text;
    return text;
  }

 private:
  static text::Tokenizer MakeTokenizer() {
    const ScratchFolder folder;
    WriteFile(folder.path() / "tokenizer.json", text::SmallTokenizerJson(257));
    return text::Tokenizer(folder.path() / "tokenizer.json");
  }

  text::Tokenizer tokenizer_ = MakeTokenizer();
};

TEST_F(ChoiceTest, AStopAmidSixTokensOfOneStepDropsTheRest) {
  Job job;
  job.reply.stop_strings = {"cd"};
  for (const auto finish : {std::optional<FinishReason>(), std::optional(FinishReason::kLength)}) {
    const Delta delta = Read(job, "abcdef", finish);
    EXPECT_EQ(TextOf(delta), "ab");
    EXPECT_EQ(delta.sampled.size(), 4);
    EXPECT_EQ(delta.ending.value().reason, Ending::Reason::kStop);
    EXPECT_EQ(delta.ending.value().stop_string, "cd");
  }
}

TEST_F(ChoiceTest, WhatMayBeginAStopIsHeldBackUntilTheEnd) {
  Job job;
  job.reply.stop_strings = {"cd"};
  EXPECT_EQ(TextOf(Read(job, "abc")), "ab");
  EXPECT_FALSE(Read(job, "abc").ending);
  EXPECT_EQ(TextOf(Read(job, "abc", FinishReason::kLength)), "abc");
}

TEST_F(ChoiceTest, StopStringsWaitForMinTokens) {
  Job job;
  job.reply.stop_strings = {"."};
  job.min_tokens = 2;
  EXPECT_EQ(TextOf(Read(job, "a.b.c")), "a.b");
  job.min_tokens = 1;
  EXPECT_EQ(TextOf(Read(job, "a.b.c")), "a");
}

TEST_F(ChoiceTest, AStopTokenCountsAndAddsTextOnlyIfAsked) {
  Job job;
  job.stop_token_ids = {1 + 'c'};
  const Delta delta = Read(job, "abc", FinishReason::kStop);
  EXPECT_EQ(TextOf(delta), "ab");
  EXPECT_EQ(delta.sampled.size(), 3);
  EXPECT_EQ(delta.ending.value().stop_token, 1 + 'c');
  job.reply.include_stop_string = true;
  EXPECT_EQ(TextOf(Read(job, "abc", FinishReason::kStop)), "abc");
}

}  // namespace
}  // namespace ringlet::coordinator
