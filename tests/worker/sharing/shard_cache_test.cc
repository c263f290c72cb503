#include "model/shard_cache/shard_cache.h"

#include <sys/resource.h>

#include <csignal>

#include <gmock/gmock.h>

#include "core/hash.h"
#include "core/os/scratch_folder.h"
#include "model/shard_cache/slice_store.h"
#include "tests/support/errors.h"

namespace ringlet::model {
namespace {

std::vector<std::byte> ContentOf(const Slice& slice) {
  std::vector<std::byte> content(slice.bytes());
  for (int64_t i = 0; i < slice.bytes(); ++i) {
    const int64_t at = slice.offset + i / slice.row_bytes * slice.pitch + i % slice.row_bytes;
    content[i] = static_cast<std::byte>(Mix(0, at));
  }
  return content;
}

// Returns the bytes that it had to fetch.
int64_t ReadThrough(const std::filesystem::path& folder, const std::vector<Slice>& slices) {
  SliceStore store(folder, [](const Slice& piece, std::span<std::byte> into) {
    EXPECT_TRUE(piece.IsPieceWithin(INT64_MAX));
    std::ranges::copy(ContentOf(piece), into.begin());
    return piece.DigestOf(into);
  });
  for (const Slice& slice : slices) {
    std::vector<std::byte> got(slice.bytes());
    store.Read(slice, got.data());
    EXPECT_TRUE(got == ContentOf(slice));
  }
  return store.fetched_bytes();
}

TEST(SliceStore, ItFetchesOnlyWhatItLacksOrFindsDamaged) {
  const ScratchFolder folder;
  const std::vector<Slice> slices = {
      Slice::Range(0, 3, 5 * kMiB), {0, 9, 3000, 100, 3000}, {1, 0, 2, 50, 5 * kMiB}};
  EXPECT_EQ(ReadThrough(folder.path(), {slices[1]}), 300'000);
  EXPECT_EQ(ReadThrough(folder.path(), slices), 5 * kMiB + 100);
  EXPECT_EQ(ReadThrough(folder.path(), slices), 0);
  // As after a loss of power: each file lacks its end.
  for (const char* name : {"slices", "slices.index"})
    resize_file(folder.path() / name, file_size(folder.path() / name) - 60);
  EXPECT_EQ(ReadThrough(folder.path(), slices), 100);
  EXPECT_EQ(ReadThrough(folder.path(), slices), 0);
}

TEST(SliceStore, ADiskThatFillsMeanwhileGivesTheRemedy) {
  const ScratchFolder folder;
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{5 * kMiB, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const std::vector slices = {Slice::Range(0, 0, 6 * kMiB)};
  EXPECT_THAT([&] { ReadThrough(folder.path(), slices); }, FailsWith<InputError>("cache clear"));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_EQ(ReadThrough(folder.path(), slices), 2 * kMiB);
}

class ShardCacheTest : public testing::Test {
 protected:
  ShardCache::Entry Add(uint64_t digest) {
    ShardCache::Entry entry = cache.Open(digest);
    entry.Write({.whole_bytes = kMiB}, /*whole=*/false);
    cache.MakeRoomFor(digest);
    WriteFile(entry.folder() / "slices", std::string(kMiB, 'x'));
    entry.Write({.whole_bytes = kMiB}, /*whole=*/true);
    last_write_time(entry.folder(), used += std::chrono::seconds(1));
    return entry;
  }
  std::vector<uint64_t> Digests() const {
    std::vector<uint64_t> digests;
    for (const ShardCache::Listing& shard : cache.List()) digests.push_back(shard.digest);
    return digests;
  }

  ScratchFolder folder;
  ShardCache cache{folder.path(), 3 * kMiB + kMiB / 2};
  std::filesystem::file_time_type used = last_write_time(folder.path()) - std::chrono::hours(1);
};

TEST_F(ShardCacheTest, TheLeastRecentlyUsedGoesUnlessItIsInUse) {
  const ShardCache::Entry first = Add(1);
  for (const uint64_t digest : {2, 3, 4}) Add(digest);
  EXPECT_THAT(Digests(), testing::ElementsAre(4, 3, 1));
  const std::array others = {Add(5), Add(6)};
  EXPECT_THAT([&] { Add(7); }, FailsWith<InputError>("--shard-cache-size"));
}

TEST_F(ShardCacheTest, AShardIsWholeOnlyWhileNoFileIsWrittenAndItsFormatIsKnown) {
  const std::filesystem::path written = Add(1).folder();
  const std::filesystem::path newer = Add(2).folder();
  EXPECT_TRUE(cache.HasWhole(1) && cache.HasWhole(2));
  resize_file(written / "slices", 5);
  std::string label = ReadFile(newer / "shard.json", kMiB);
  WriteFile(newer / "shard.json", label.replace(label.find("\"format\": 1"), 11, "\"format\": 2"));
  EXPECT_FALSE(cache.HasWhole(1) || cache.HasWhole(2));
  create_directory(folder.path() / "notes");
  EXPECT_THAT(Digests(), testing::UnorderedElementsAre(1, 2));
}

}  // namespace
}  // namespace ringlet::model
