#include <gtest/gtest.h>

#include "core/error.h"
#include "tests/fuzz/target.h"

namespace ringlet::fuzz {
namespace {

namespace fs = std::filesystem;

const auto& Targets() {
  static const std::vector targets = {
      kSafetensors, kCsf,        kConfig,   kTokenizer, kJinja,     kChat,         kToolCalls,
      kLinkFrames,  kHttpFields, kMessages, kWebAccess, kExpansion, kAnswerStream, kKernelChoice,
      kConstraints, kVllmFlags,  kTiktoken, kSharing,   kTerminal};
  return targets;
}

// Empty if the input is accepted.
std::string RefusalOf(const Target& target, std::string_view input) {
  try {
    target.run(input);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

// One that is refused would leave the fuzzer at the parser's door.
TEST(Fuzz, SeedsAreAccepted) {
  for (const Target& target : Targets()) {
    const std::vector<std::string> seeds = target.seeds();
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (size_t i = 0; i < seeds.size(); ++i) {
      EXPECT_EQ(RefusalOf(target, seeds[i]), "") << target.name << ", seed " << i;
    }
  }
}

// NAME.refusal holds words of the error that NAME must get. Without one, NAME must be accepted.
TEST(Fuzz, FindingsStayFixed) {
  for (const fs::path& folder : fs::directory_iterator(RINGLET_TEST_DATA "/fuzz")) {
    const auto target = std::ranges::find(Targets(), folder.filename().string(), &Target::name);
    ASSERT_NE(target, Targets().end()) << folder;
    for (const fs::path& path : fs::directory_iterator(folder)) {
      if (path.extension() == ".refusal") continue;
      SCOPED_TRACE(path);
      const std::string refusal = RefusalOf(*target, ReadFile(path, 1 << 20));
      if (const fs::path words = path.string() + ".refusal"; exists(words)) {
        const std::string line = ReadFile(words, 1 << 10);
        EXPECT_PRED_FORMAT2(testing::IsSubstring, line.substr(0, line.find('\n')), refusal);
      } else {
        EXPECT_EQ(refusal, "");
      }
    }
  }
}

}  // namespace
}  // namespace ringlet::fuzz
