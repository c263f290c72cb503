// A file of many ranges: connections, signed URLs, rate limits, outages and the page cache.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <future>

#include "core/units.h"
#include "model/hub/partial_file.h"
#include "model/hub/reorder_buffer.h"
#include "tests/model/hub/fixture.h"

namespace ringlet::model::hub {
namespace {

namespace fs = std::filesystem;
using std::chrono::minutes;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAreArray;

constexpr int kConnections = 4;
constexpr int64_t kRangeBytes = 3000;

bool StartsAt(const MockRequest& request, int64_t byte) {
  return request.at_storage && request.Range().starts_with(fmt::format("bytes={}-", byte));
}

class TransferTest : public HubTest {
 protected:
  TransferTest() {
    settings_.connections = kConnections;
    settings_.range_bytes = kRangeBytes;
  }

  std::vector<std::string> RangesFrom(int64_t begin) const {
    std::vector<std::string> ranges;
    for (; begin < std::ssize(weights_); begin += kRangeBytes) {
      const int64_t end = std::min(begin + kRangeBytes, std::ssize(weights_));
      ranges.push_back(fmt::format("bytes={}-{}", begin, end - 1));
    }
    return ranges;
  }

  // Those that its rate limit counts.
  int64_t HubRequestsForWeights() {
    return std::ranges::count_if(hub_.TakeRequests(), [](const MockRequest& request) {
      return !request.at_storage && request.path.ends_with(kWeights);
    });
  }

  // From the request for a range in the middle, every reply is `failure` for `length`.
  void FailMidway(Duration length, const MockReply& failure) {
    hub_.SetTamper([=, this, end = std::optional<Clock::time_point>()](const MockRequest& request,
                                                                       MockReply& reply) mutable {
      if (!end && StartsAt(request, 15 * kRangeBytes)) end = timer_.Now() + length;
      if (end && timer_.Now() < *end) reply = failure;
    });
  }
};

TEST_F(TransferTest, SurvivesAServerThatRefusesUnboundedReads) {
  hub_.SetTamper([](const MockRequest& request, MockReply& reply) {
    const bool bounded = reply.status == 206 && !request.Range().ends_with('-');
    if (request.at_storage && (!bounded || std::ssize(reply.body) > kRangeBytes)) {
      reply = {.status = 400};
    }
  });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_THAT(WeightRanges(), UnorderedElementsAreArray(RangesFrom(0)));
}

TEST_F(TransferTest, ResumesAtAnyByte) {
  Put(PartialWeights(), weights_.substr(0, 1234));
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_THAT(WeightRanges(), UnorderedElementsAreArray(RangesFrom(1234)));
}

TEST_F(TransferTest, AFileShorterThanOneRangeForEachConnectionIsStillShared) {
  settings_.range_bytes = 16 * kMiB;
  files_[kWeights].resize(2 * kMiB + 5);
  hub_.Publish("main", kCommit, files_);
  EXPECT_EQ(ReadFile(Resolve().folder / kWeights, kGiB), files_[kWeights]);
  EXPECT_THAT(WeightRanges(),
              testing::UnorderedElementsAre("bytes=0-1048575", "bytes=1048576-2097151",
                                            "bytes=2097152-2097156"));
}

TEST_F(TransferTest, LaterRangesWaitInBoundedMemoryAndTheFileStaysAPrefix) {
  std::promise<void> ahead;
  hub_.SetTamper([&](const MockRequest& request, MockReply& reply) {
    if (StartsAt(request, 0)) {
      reply.cut_after = 100;
      reply.stall = true;
    }
    if (StartsAt(request, (2 * kConnections - 1) * kRangeBytes)) ahead.set_value();
  });
  std::stop_source stop;
  auto pull = std::async(std::launch::async, [&] { Resolve({}, stop.get_token()); });
  EXPECT_EQ(ahead.get_future().wait_for(minutes(1)), std::future_status::ready);
  stop.request_stop();
  EXPECT_THAT([&] { pull.get(); }, FailsWith<Error>("interrupted"));
  EXPECT_LE(WeightRanges().size(), 2 * kConnections);
  EXPECT_THAT(weights_.substr(0, 100), testing::StartsWith(ReadFile(PartialWeights(), kMiB)));
  hub_.SetTamper({});
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(TransferTest, EveryRangeMayBeCut) {
  TamperWithWeights([](MockReply& reply) { reply.cut_after = 1700; });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(TransferTest, AServerThatIgnoresRangesIsHeardOutOnce) {
  Put(PartialWeights(), weights_.substr(0, 1234));
  TamperWithWeights([&](MockReply& reply) { reply = {.body = weights_}; });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_LE(WeightRanges().size(), kConnections + 1);
}

TEST_F(TransferTest, AServerThatIgnoresOneRangeIsAskedForRangesAgain) {
  hub_.SetTamper([&, first = true](const MockRequest& request, MockReply& reply) mutable {
    if (StartsAt(request, 5 * kRangeBytes) && std::exchange(first, false))
      reply = {.body = weights_};
  });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_GT(WeightRanges().size(), RangesFrom(0).size());
}

TEST_F(TransferTest, ABadRangeFailsTheChecksum) {
  hub_.SetTamper([](const MockRequest& request, MockReply& reply) {
    if (StartsAt(request, 9 * kRangeBytes)) reply.body[3] ^= 1;
  });
  EXPECT_THAT(Resolving(), FailsWith<Error>(kWeights, "checksum"));
  EXPECT_FALSE(fs::exists(PartialWeights()));
}

TEST_F(TransferTest, AllRangesShareOneRequestToTheHub) {
  Resolve();
  EXPECT_EQ(HubRequestsForWeights(), 1);
}

TEST_F(TransferTest, AnExpiredUrlIsRenewedOnceForAllAndNeverSeesTheToken) {
  settings_.token = "hf_secret";
  hub_.SetTamper([served = 0](const MockRequest& request, MockReply& reply) mutable {
    const std::string signature = served < 15 ? "old" : "new";
    EXPECT_EQ(request.headers.contains("Authorization"), !request.at_storage);
    if (reply.status == 302) reply.headers["Location"] += '?' + signature;
    if (request.at_storage && request.query != signature) reply = {.status = 403};
    if (reply.status == 206) ++served;
  });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_EQ(HubRequestsForWeights(), 2);
  EXPECT_EQ(timer_.Elapsed(), seconds(0));
}

TEST_F(TransferTest, AUrlThatIsSignedForOneRangeIsNotShared) {
  hub_.SetTamper([](const MockRequest& request, MockReply& reply) {
    if (reply.status == 302) reply.headers["Location"] += '?' + request.Range();
    if (request.at_storage && request.query != request.Range()) reply = {.status = 403};
  });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(TransferTest, AStorageServerThatStaysDownIsReplaced) {
  const LoopbackSocket closed;
  hub_.SetTamper([&](const MockRequest&, MockReply& reply) {
    if (reply.status == 302 && timer_.Elapsed() < minutes(2)) {
      reply.headers["Location"] = "http://" + closed.address;
    }
  });
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_GE(timer_.Elapsed(), minutes(2));
}

TEST_F(TransferTest, SurvivesAFiveMinuteRateLimitAndSaysWhyItWaits) {
  FailMidway(minutes(5), {.status = 429, .headers = {{"RateLimit", R"("resolvers";r=0;t=300)"}}});
  testing::internal::CaptureStderr();
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("HTTP 429, its rate limit. Trying again in 301 s"));
  EXPECT_LE(WeightRanges().size(), RangesFrom(0).size() + kConnections);
}

TEST_F(TransferTest, ARateLimitThatOneConnectionMeetsHoldsThemAll) {
  timer_.SetFrozen(true);
  std::atomic<int> requests = 0;
  TamperWithWeights([&](MockReply& reply) {
    const int number = ++requests;
    if (number == 1) reply = {.status = 429, .headers = {{"Retry-After", "200"}}};
    if (number == 2) timer_.AwaitSleepers(1);  // The others hear nothing until it has been noted.
  });
  auto pull = std::async(std::launch::async, [&] { return Resolve(); });
  EXPECT_TRUE(timer_.AwaitSleepers(kConnections));
  EXPECT_LE(requests, kConnections);
  timer_.SetFrozen(false);
  EXPECT_EQ(ReadTree(pull.get().folder), files_);
  EXPECT_EQ(timer_.Elapsed(), seconds(200));
}

TEST_F(TransferTest, SurvivesATwoMinuteOutage) {
  for (const int status : {MockReply::kHangUp, 503}) {
    fs::remove_all(settings_.cache);
    const Clock::time_point start = timer_.Now();
    FailMidway(minutes(2), {.status = status});
    EXPECT_EQ(ReadTree(Resolve().folder), files_);
    EXPECT_GE(timer_.Now() - start, minutes(2));
  }
}

TEST_F(TransferTest, AnEndlessOutageLeavesAPrefix) {
  FailMidway(std::chrono::hours(24), {.status = MockReply::kHangUp});
  EXPECT_THAT(Resolving(), FailsWith<Error>(kWeights, "will resume"));
  const std::string kept = ReadFile(PartialWeights(), kMiB);
  EXPECT_GE(kept.size(), (15 - 2 * kConnections) * kRangeBytes);
  EXPECT_THAT(weights_, testing::StartsWith(kept));
}

TEST_F(TransferTest, StopEndsTheWaitForARateLimit) {
  timer_.SetFrozen(true);
  TamperWithWeights([](MockReply& reply) { reply = {429, {{"Retry-After", "300"}}}; });
  std::stop_source stop;
  auto pull = std::async(std::launch::async, [&] { Resolve({}, stop.get_token()); });
  EXPECT_TRUE(timer_.AwaitSleepers(kConnections));
  stop.request_stop();
  EXPECT_THAT([&] { pull.get(); }, FailsWith<Error>("interrupted"));
  EXPECT_EQ(timer_.Elapsed(), seconds(0));
}

TEST(ReorderBufferTest, GivesBytesInOrderAndReusesItsSlots) {
  ReorderBuffer buffer({10, 17}, /*range_bytes=*/3, /*slots=*/2);
  std::string out;
  const auto drain = [&] {
    return buffer.Drain([&](std::string_view piece) { out += piece; }, Duration(0), {});
  };
  const ByteRange first = buffer.Claim({}).value();
  buffer.Append(buffer.Claim({}).value(), "def");
  EXPECT_EQ(drain(), 0);
  buffer.Append(first, "a");
  EXPECT_EQ(buffer.received(), 4);
  EXPECT_EQ(drain(), 1);
  buffer.Append(first, "bc");
  EXPECT_EQ(drain(), 2);
  const ByteRange last = buffer.Claim({}).value();
  EXPECT_EQ(last, (ByteRange{16, 17}));
  buffer.Append(last, "g");
  EXPECT_THAT((std::array{drain(), drain(), drain()}), ElementsAre(3, 1, 0));
  EXPECT_EQ(out, "abcdefg");
  EXPECT_FALSE(buffer.Claim({}));
}

int64_t CachedBytes(const fs::path& path) {
  const InputFile file(path);
  const int64_t page = sysconf(_SC_PAGESIZE);
  std::vector<unsigned char> pages(DivideUp(file.size(), page));
  void* start = mmap(nullptr, file.size(), PROT_READ, MAP_SHARED, file.descriptor().get(), 0);
  RINGLET_CHECK(start != MAP_FAILED && mincore(start, file.size(), pages.data()) == 0);
  munmap(start, file.size());
  return page * std::ranges::count_if(pages, [](unsigned char state) { return state & 1; });
}

class PageCacheTest : public TransferTest {
 protected:
  void SetUp() override {
    const fs::path probe = scratch_.path() / "probe";
    Put(probe, weights_);
    const InputFile file(probe);
    fdatasync(file.descriptor().get());
    posix_fadvise(file.descriptor().get(), 0, 0, POSIX_FADV_DONTNEED);
    if (CachedBytes(probe) > 0) GTEST_SKIP() << "Set TMPDIR to a disk: tmpfs cannot evict.";
  }
};

TEST_F(PageCacheTest, AResumedDownloadLeavesNothing) {
  Put(PartialWeights(), weights_.substr(0, 50'000));
  ASSERT_GT(CachedBytes(PartialWeights()), 0);
  EXPECT_EQ(CachedBytes(Resolve().folder / kWeights), 0);
}

TEST_F(PageCacheTest, AFailedDownloadLeavesNothing) {
  FailMidway(std::chrono::hours(24), {.status = 400});
  EXPECT_THROW(Resolve(), Error);
  EXPECT_EQ(CachedBytes(PartialWeights()), 0);
}

TEST_F(PageCacheTest, PagesAreEvictedWhileWritingAndWhileReading) {
  const fs::path path = scratch_.path() / "partial";
  PartialFile file(path);
  const std::string piece(kMiB, 'w');
  for (int64_t size = 0; size <= PartialFile::kMaxCachedBytes; size += kMiB) file.Append(piece);
  EXPECT_LE(CachedBytes(path), 4 * kMiB);
  int64_t unread = std::ssize(piece) + PartialFile::kMaxCachedBytes;
  file.ReadAll([&](std::string_view read) {
    unread -= std::ssize(read);
    EXPECT_LE(CachedBytes(path), unread + 4 * kMiB);  // Readahead, and a large folio.
  });
  EXPECT_EQ(unread, 0);
}

}  // namespace
}  // namespace ringlet::model::hub
