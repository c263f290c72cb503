#include "model/engram/hashing.h"

#include <array>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "core/os/file.h"
#include "core/units.h"
#include "tests/support/allocations.h"
#include "tests/support/errors.h"

namespace ringlet::model {
namespace {

using testing::ElementsAre;

// The expected values are what DeepSeek's reference derives for V4.1-Flash.
std::vector<EngramHashing> Published() {
  return DeriveEngramHashing(std::array<int64_t, 2>{1, 14}, 16'000'000, 8, 4, 99092);
}

TEST(EngramHashing, PrimesAreThePublishedOnes) {
  std::vector<EngramHashing> tables = Published();
  ASSERT_EQ(tables.size(), 2);
  EXPECT_EQ(tables[0].rows(), 384'006'168);
  EXPECT_EQ(tables[1].rows(), 384'016'682);
  for (EngramHashing& table : tables) {
    for (int64_t& prime : table.primes) prime -= 16'000'000;
  }
  EXPECT_THAT(tables[0].primes,
              ElementsAre(57, 79, 81, 97, 121, 129, 133, 183, 189, 207, 211, 253, 277, 289, 307,
                          321, 339, 381, 393, 399, 403, 409, 447, 463));
  EXPECT_THAT(tables[1].primes,
              ElementsAre(477, 487, 499, 507, 511, 573, 609, 627, 667, 669, 693, 697, 711, 729, 759,
                          769, 781, 799, 813, 819, 841, 877, 879, 889));
}

TEST(EngramHashing, MultipliersAreThePublishedOnes) {
  const std::vector<EngramHashing> tables = Published();
  EXPECT_THAT(tables[0].multipliers,
              ElementsAre(76632096046245, 4839876093313, 35959672319349, 73987337458391));
  EXPECT_THAT(tables[1].multipliers,
              ElementsAre(67716810739261, 51510806800915, 30921347202721, 82619226485591));
}

TEST(EngramHashing, RowsAreThePublishedOnes) {
  const std::vector<EngramHashing> tables = Published();
  const auto some_rows = [&](int table, std::array<int32_t, 4> history) {
    std::array<int64_t, 24> rows{};
    const int64_t allocations = AllocationsOfThisThread();
    tables[table].RowsOf(history, rows);
    EXPECT_EQ(AllocationsOfThisThread(), allocations);
    return std::array{rows[0], rows[7], rows[8], rows[16], rows[23]};
  };
  EXPECT_THAT(some_rows(0, {0, 2, 2, 2}),
              ElementsAre(5702652, 121476532, 131476717, 257520185, 380066193));
  EXPECT_THAT(some_rows(0, {1000, 99091, 7, 42}),
              ElementsAre(13061917, 127301887, 129858629, 261524421, 379411433));
  EXPECT_THAT(some_rows(1, {0, 2, 2, 2}),
              ElementsAre(14361964, 120604547, 132225184, 261362261, 372375971));
  EXPECT_THAT(some_rows(1, {1000, 99091, 7, 42}),
              ElementsAre(6342040, 117947476, 143443719, 263282170, 373074617));
}

TEST(EngramHashing, MultipliersOfOtherConfigsAreNumpysDraws) {
  const auto cases =
      nlohmann::json::parse(ReadFile(RINGLET_TEST_DATA "/engram/multipliers.json", kMiB));
  ASSERT_FALSE(cases.empty());
  for (const nlohmann::json& each : cases) {
    const auto expected = each["multipliers"].get<std::vector<int64_t>>();
    const auto tables = DeriveEngramHashing(std::array{each["layer"].get<int64_t>()}, 2, 1,
                                            std::ssize(expected), each["mapped_vocabulary"]);
    EXPECT_EQ(tables[0].multipliers, expected) << each;
  }
}

TEST(EngramHashing, TheStartIsTheFirstPrimeIfItIsOne) {
  const std::array<int64_t, 1> layers{0};
  EXPECT_THAT(DeriveEngramHashing(layers, 113, 1, 3, 9)[0].primes, ElementsAre(113, 127));
  EXPECT_THAT(DeriveEngramHashing(layers, 1, 3, 2, 9)[0].primes, ElementsAre(2, 3, 5));
}

TEST(EngramHashing, RefusesSizesByTheirKeys) {
  const auto derive = [](int64_t layer, int64_t from, int64_t heads, int64_t ngram, int64_t ids) {
    return [=] { DeriveEngramHashing(std::array{layer}, from, heads, ngram, ids); };
  };
  EXPECT_THAT(derive(-1, 101, 2, 4, 299), FailsWith("engram_layer_ids", "config.json"));
  EXPECT_THAT(derive(1, int64_t{1} << 62, 2, 4, 299), FailsWith("engram_vocab_size"));
  EXPECT_THAT(derive(1, 101, 0, 4, 299), FailsWith("engram_n_heads"));
  EXPECT_THAT(derive(1, 101, 2, 1, 299), FailsWith("engram_max_ngram_size"));
  EXPECT_THAT(derive(1, 101, 2, 4, 0), FailsWith("engram_compressed_vocab_size"));
}

}  // namespace
}  // namespace ringlet::model
