// Choosing kernels, apart from any device.
#include <gmock/gmock.h>

#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "tests/support/errors.h"
#include "worker/tuning/verdict_file.h"

namespace ringlet::kernels {
namespace {

constexpr KernelSlot kDense = KernelSlot::kDensePrefill;

Verdicts Timed(std::initializer_list<double> seconds) {
  Verdicts verdicts;
  for (Verdict* verdict = verdicts[kDense].all.data(); const double each : seconds)
    *verdict++ = {Verdict::State::kSound, each};
  return verdicts;
}

KernelCandidate Winner(const std::vector<Verdicts>& ranks, std::string_view wishes = "auto") {
  return Elect(ranks, ParseKernelWishes(wishes), 1).of[kDense];
}

TEST(Elect, TakesTheFastestOverAllRanksUnlessItGainsTooLittle) {
  EXPECT_EQ(Winner({Timed({9, 5, 4}), Timed({9, 2, 4})}), KernelCandidate::kTuned);
  EXPECT_EQ(Winner({Timed({9, 5, 4})}), KernelCandidate::kBlockScaled);
  EXPECT_EQ(Winner({Timed({9, 5, 4.9})}), KernelCandidate::kTuned);
  EXPECT_EQ(Winner({Timed({9, 10})}), KernelCandidate::kGeneral);
  EXPECT_EQ(Winner({Timed({9, 10})}, "tuned"), KernelCandidate::kTuned);
}

TEST(Elect, PassesOverWhatOneRankLacksOrHasAnotherVersionOf) {
  std::vector ranks = {Timed({9, 5, 4, 1}), Timed({9, 5, 4, 1})};
  EXPECT_EQ(Winner(ranks), KernelCandidate::kCublas);
  ranks[1][kDense][KernelCandidate::kCublas].version = 2;
  EXPECT_EQ(Winner(ranks), KernelCandidate::kBlockScaled);
  ranks[0][kDense][KernelCandidate::kBlockScaled] = {};
  EXPECT_EQ(Winner(ranks), KernelCandidate::kTuned);
  EXPECT_EQ(Winner(ranks, "block-scaled"), KernelCandidate::kGeneral);
}

TEST(KernelWishes, LaterItemsWinAndTheLoggedChoiceParses) {
  const KernelWishes wishes = ParseKernelWishes("block-scaled, attention = auto,launch=general");
  EXPECT_EQ(wishes[KernelSlot::kExpertsPrefill], KernelCandidate::kBlockScaled);
  EXPECT_EQ(wishes[KernelSlot::kIndexer], KernelCandidate::kTuned);
  EXPECT_EQ(wishes[KernelSlot::kAttention], std::nullopt);
  EXPECT_EQ(wishes[KernelSlot::kLaunch], KernelCandidate::kGeneral);
  EXPECT_EQ(ParseKernelWishes(ToString(KernelChoice())), ParseKernelWishes("general"));
  EXPECT_THAT([] { ParseKernelWishes("fast"); }, FailsWith<InputError>("auto, general, tuned"));
  EXPECT_THAT([] { ParseKernelWishes("gemm=tuned"); }, FailsWith<InputError>("dense-decode"));
  EXPECT_THAT([] { ParseKernelWishes("attention=cublas"); },
              FailsWith<InputError>("has no cublas"));
}

TEST(VerdictFile, OpensFormatOneAndIgnoresWhatIsDamagedOrStale) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "verdicts.json";
  const auto tuned = [&](const std::string& stamp) {
    return worker::VerdictFile(path, stamp).Read()[kDense][KernelCandidate::kTuned];
  };
  WriteFile(path, R"({"format": 1, "stamp": "a", "candidates": {"dense-prefill": {"tuned":
      {"result": "sound", "seconds": 0.5, "detail": "", "version": 0}}}})");
  EXPECT_EQ(tuned("a").seconds, 0.5);
  EXPECT_EQ(tuned("b").state, Verdict::State::kUntried);
  WriteFile(path, R"({"format": 1, "stamp": "a", "candidates": {"dense-pre)");
  EXPECT_EQ(tuned("a").state, Verdict::State::kUntried);
  worker::VerdictFile(path, "a").Write(Timed({3, 2}));
  EXPECT_EQ(tuned("a").seconds, 2);
  EXPECT_NO_THROW(worker::VerdictFile(path / "below-a-file", "a").Write(Timed({3, 2})));
}

}  // namespace
}  // namespace ringlet::kernels
