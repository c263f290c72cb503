#include "model/engram/row_cache.h"

#include <map>
#include <set>

#include <gmock/gmock.h>

#include "tests/support/draw.h"

namespace ringlet::model {
namespace {

using Slot = RowCache::Slot;
using testing::ElementsAre;
using testing::IsEmpty;

std::vector<int64_t> ReadAll(RowCache& cache) {
  std::vector<int64_t> rows;
  while (cache.queued() > 0) {
    const Slot slot = cache.BeginRead();
    rows.push_back(cache.row(slot));
    cache.EndRead(slot, /*succeeded=*/true);
  }
  return rows;
}

// The rows that had to be read.
std::vector<int64_t> Use(RowCache& cache, std::initializer_list<int64_t> rows) {
  std::vector<Slot> slots;
  for (const int64_t row : rows) slots.push_back(cache.Hold(row));
  std::vector<int64_t> read = ReadAll(cache);
  for (const Slot slot : slots) cache.Release(slot);
  return read;
}

TEST(RowCache, TheStalestRowMakesWay) {
  RowCache cache(3);
  EXPECT_THAT(Use(cache, {10, 20, 10, 30}), ElementsAre(10, 20, 30));
  EXPECT_THAT(Use(cache, {10}), IsEmpty());
  cache.Hint(20, 1);
  EXPECT_THAT(Use(cache, {40}), ElementsAre(40));
  EXPECT_THAT(Use(cache, {10, 20, 30}), ElementsAre(30));
}

TEST(RowCache, HeldRowsOvertakeHintsAndHintsAreBounded) {
  RowCache cache(8);
  for (const int64_t row : {1, 2, 2, 3, 4}) cache.Hint(row, 3);
  EXPECT_THAT(Use(cache, {9, 3}), ElementsAre(9, 3, 1, 2));
}

TEST(RowCache, ReleaseCallsOffAReadThatHasNotBegun) {
  RowCache cache(2);
  const Slot begun = cache.Hold(1), queued = cache.Hold(2);
  EXPECT_EQ(cache.BeginRead(), begun);
  cache.Release(begun);
  cache.Release(queued);
  EXPECT_EQ(cache.queued(), 0);
  EXPECT_EQ(cache.awaited(), 0);
  cache.EndRead(begun, /*succeeded=*/true);
  EXPECT_THAT(Use(cache, {2, 1}), ElementsAre(2));
}

TEST(RowCache, AFailedRowIsReadAgain) {
  RowCache cache(2);
  cache.Hint(1, 1);
  cache.EndRead(cache.BeginRead(), /*succeeded=*/false);
  EXPECT_THAT(Use(cache, {1}), ElementsAre(1));
}

TEST(RowCache, AHeldSlotEndsUpWithItsRowInAnyHistory) {
  EXPECT_TRUE(rc::check([] {
    const int64_t hints = Between(0, 3), readers = Between(1, 3), holds = Between(1, 3);
    RowCache cache(hints + readers + holds);
    std::map<Slot, int64_t> held, reading, content;
    std::set<Slot> failed;
    const auto any_of = [](auto& map) {
      return std::next(map.begin(), Between(0, std::ssize(map) - 1));
    };
    for (int step = 0; step < 300; ++step) {
      const int64_t action = Between(0, 4), row = Between(0, 14);
      if (action == 0) {
        cache.Hint(row, hints);
      } else if (action == 1 && std::ssize(held) < holds) {
        RC_ASSERT(held.try_emplace(cache.Hold(row), row).first->second == row);
      } else if (action == 2 && !held.empty()) {
        const Slot slot = held.extract(any_of(held)).key();
        cache.Release(slot);
        failed.erase(slot);
      } else if (action == 3 && cache.queued() > 0 && std::ssize(reading) < readers) {
        const Slot slot = cache.BeginRead();
        RC_ASSERT(reading.emplace(slot, cache.row(slot)).second);
        content[slot] = -1;
      } else if (action == 4 && !reading.empty()) {
        const auto read = reading.extract(any_of(reading));
        const bool succeeded = Between(0, 5) > 0;
        cache.EndRead(read.key(), succeeded);
        if (succeeded) content[read.key()] = read.mapped();
        if (!succeeded && held.contains(read.key())) failed.insert(read.key());
      }
      RC_ASSERT(cache.awaited() <= std::ssize(held));
      RC_ASSERT(cache.queued() <= hints + cache.awaited());
      if (cache.awaited() > 0) continue;
      for (const auto& [slot, wanted] : held) {
        RC_ASSERT(failed.contains(slot) || content.at(slot) == wanted);
      }
    }
  }));
}

}  // namespace
}  // namespace ringlet::model
