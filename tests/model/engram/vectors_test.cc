#include <algorithm>
#include <array>

#include <gtest/gtest.h>

#include "model/checkpoint/safetensors.h"
#include "model/engram/hashing.h"
#include "model/engram/token_map.h"

namespace ringlet::model {
namespace {

// What DeepSeek's reference derives for a tiny V4.1 checkpoint.
class EngramVectors : public testing::Test {
 protected:
  static constexpr int64_t kVocabulary = 521, kMappedVocabulary = 299, kPad = 2;

  void SetUp() override {
    if (!exists(folder)) GTEST_SKIP() << folder << " is absent.";
  }

  template <class T>
  std::vector<T> Expected(const std::string& name) const {
    const InputFile file(folder / "expected.safetensors");
    const StoredTensor tensor = ReadSafetensorsHeader(file).at(name);
    std::vector<T> values(tensor.bytes / sizeof(T));
    file.ReadAt(tensor.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }

  const std::filesystem::path folder = "../shared/vectors/deepseek-v41-tiny";
  const std::vector<EngramHashing> tables =
      DeriveEngramHashing(std::array<int64_t, 2>{1, 3}, 101, 2, 4, kMappedVocabulary);
};

TEST_F(EngramVectors, TokenMap) {
  const std::vector<int32_t> map =
      MakeTokenMap(text::Tokenizer(folder / "tokenizer.json"), kVocabulary);
  EXPECT_EQ(map, Expected<int32_t>("engram.token_map"));
  EXPECT_EQ(std::ranges::max(map) + 1, kMappedVocabulary);
}

TEST_F(EngramVectors, PrimesAndMultipliers) {
  std::vector<int64_t> primes, multipliers;
  for (const EngramHashing& table : tables) {
    std::ranges::copy(table.primes, std::back_inserter(primes));
    std::ranges::copy(table.multipliers, std::back_inserter(multipliers));
  }
  EXPECT_EQ(primes, Expected<int64_t>("engram.primes"));
  EXPECT_EQ(multipliers, Expected<int64_t>("engram.multipliers"));
}

TEST_F(EngramVectors, Rows) {
  const auto map = Expected<int32_t>("engram.token_map");
  std::array<int32_t, 4> history{};
  history.fill(map[kPad]);
  std::vector<int64_t> rows;
  for (const int32_t token : Expected<int32_t>("tokens")) {
    std::shift_right(history.begin(), history.end(), 1);
    history[0] = map[token];
    for (const EngramHashing& table : tables) {
      rows.resize(rows.size() + table.primes.size());
      table.RowsOf(history, std::span(rows).last(table.primes.size()));
    }
  }
  EXPECT_EQ(rows, Expected<int64_t>("engram.rows"));
}

}  // namespace
}  // namespace ringlet::model
