#include "model/hub/headers.h"

#include "core/units.h"
#include "model/checkpoint/layout.h"
#include "tests/model/hub/fixture.h"
#include "text/model_folder.h"

namespace ringlet::model::hub {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string FileOf(const std::string& tensor, int64_t bytes) {
  return FormatSafetensorsHeader({{tensor, {"U8", {bytes}, 0, bytes}}}) + std::string(bytes, 'w');
}

class HeadersTest : public HubTest {
 protected:
  HeadersTest() {
    files_[kWeights] = FileOf("w", 100'000);
    hub_.Publish("main", kCommit, files_);
  }

  void PublishSharded(int count) {
    files_.erase(kWeights);
    std::string map;
    for (int i = 0; i < count; ++i) {
      files_[fmt::format("{:02}.safetensors", i)] = FileOf(fmt::format("t{}", i), 1000 + i);
      map += fmt::format(R"({}"t{}": "{:02}.safetensors")", i > 0 ? "," : "", i, i);
    }
    files_[kIndex] = R"({"weight_map": {)" + map + "}}";
    hub_.Publish("main", kCommit, files_);
  }

  Headers Fetch() const { return FetchHeaders("acme/tiny", kCommit, settings_); }
  int64_t BytesOfW() const { return Fetch().files.at(0).tensors.at("w").bytes; }
};

TEST_F(HeadersTest, AFileTakesTwoRangesThatHoldNoWeights) {
  const Headers headers = Fetch();
  ASSERT_EQ(headers.files.size(), 1) << headers.obstacle;
  EXPECT_EQ(headers.files[0].origin, "acme/tiny/model.safetensors");
  const int64_t data = headers.files[0].tensors.at("w").offset;
  EXPECT_EQ(data + 100'000, files_[kWeights].size());
  EXPECT_THAT(WeightRanges(), ElementsAre("bytes=0-63", fmt::format("bytes=64-{}", data - 1)));
  EXPECT_FALSE(exists(Snapshot() / kWeights));
}

TEST_F(HeadersTest, ManyFilesComeInOrderAndCachedOnesTakeNoRequest) {
  PublishSharded(20);
  Put(Snapshot() / "07.safetensors", files_["07.safetensors"]);
  const Headers headers = Fetch();
  ASSERT_EQ(headers.files.size(), 20) << headers.obstacle;
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(headers.files[i].tensors.at(fmt::format("t{}", i)).bytes, 1000 + i);
  }
  EXPECT_EQ(WeightRanges().size(), 2 * 19);

  EXPECT_EQ(ReadTree(Resolve().folder), files_);
  hub_.TakeRequests();
  EXPECT_EQ(Fetch().files.size(), 20);
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_F(HeadersTest, AServerThatIgnoresRangesIsNotHeardOut) {
  TamperWithWeights([&](MockReply& reply) {
    reply = {.body = files_.at(kWeights), .cut_after = 1000, .stall = true};
  });
  EXPECT_EQ(BytesOfW(), 100'000);
}

TEST_F(HeadersTest, ADroppedConnectionIsTriedAgain) {
  int replies = 0;
  TamperWithWeights([&](MockReply& reply) {
    if (++replies % 2 == 1) reply.cut_after = 10;
  });
  EXPECT_EQ(BytesOfW(), 100'000);
  EXPECT_EQ(WeightRanges().size(), 4);
}

TEST_F(HeadersTest, AnOutageOrARateLimitIsWaitedOut) {
  FailEachRequestFor(std::chrono::minutes(2), {.status = 503});
  EXPECT_EQ(BytesOfW(), 100'000);
  FailEachRequestFor(std::chrono::minutes(5), {429, {{"RateLimit", R"("resolvers";r=0;t=300)"}}});
  EXPECT_EQ(BytesOfW(), 100'000);
}

TEST_F(HeadersTest, NoNetworkIsAnObstacleAtOnce) {
  PublishSharded(20);
  Resolve({.files = ModelFiles::kLayout});
  const LoopbackSocket closed;
  settings_.endpoint = "http://" + closed.address;
  EXPECT_THAT(Fetch().obstacle, HasSubstr("may be offline"));
  EXPECT_EQ(timer_.Elapsed(), Duration(0));
}

TEST_F(HeadersTest, WhatTheHubWithholdsIsAnObstacle) {
  TamperWithWeights([](MockReply& reply) { reply.headers["Content-Range"] = "bytes 8-71/100"; });
  EXPECT_THAT(Fetch().obstacle, HasSubstr("the wrong part"));
  hub_.SetTamper([](const MockRequest& request, MockReply& reply) {
    if (request.IsGetOf(kWeights)) reply = {403, {{"X-Error-Code", "GatedRepo"}}};
  });
  EXPECT_THAT(Fetch().obstacle, HasSubstr("is gated"));
  hub_.Publish("main", kCommit, {{"config.json", "{}"}});
  EXPECT_THAT(Fetch().obstacle, HasSubstr("no safetensors weights"));
}

TEST_F(HeadersTest, OneFileThatFailsLeavesNoHeaders) {
  PublishSharded(20);
  hub_.SetTamper([](const MockRequest& request, MockReply& reply) {
    if (request.IsGetOf("13.safetensors")) reply = {.status = 503};
  });
  const Headers headers = Fetch();
  EXPECT_THAT(headers.files, IsEmpty());
  EXPECT_THAT(headers.obstacle, HasSubstr("13.safetensors of acme/tiny after 25 attempts"));

  hub_.TakeRequests();
  settings_.offline = true;
  EXPECT_THAT(Fetch().obstacle, HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_F(HeadersTest, ADamagedFileIsRefused) {
  files_[kWeights].pop_back();
  hub_.Publish("main", kCommit, files_);
  EXPECT_THAT([&] { Fetch(); }, FailsWith("acme/tiny/model.safetensors is truncated"));

  const uint64_t length = kMaxHeaderBytes + 1;
  files_[kWeights].replace(0, 8, reinterpret_cast<const char*>(&length), 8);
  hub_.Publish("main", kCommit, files_);
  hub_.TakeRequests();
  EXPECT_THAT([&] { Fetch(); }, FailsWith("over the limit"));
  EXPECT_THAT(WeightRanges(), ElementsAre("bytes=0-63"));
}

// As it is published: weights in tensors/, and the tokenizer in metadata/ alone.
class ContainerTest : public HeadersTest {
 protected:
  ContainerTest() {
    const ScratchFolder lists;
    WriteCsfContainerFiles(lists.path(), "any", {{"a", "1.safetensors"}, {"b", "2.safetensors"}});
    files_ = ReadTree(lists.path());
    files_.insert({{"config.json", "{}"},
                   {"metadata/tokenizer.json", "[1]"},
                   {"tensors/1.safetensors", FileOf("a", 10)},
                   {"tensors/2.safetensors", FileOf("b", 20)}});
    Files published = files_;
    for (const char* name : {"metadata/config.json", "metadata/model.safetensors.index.json",
                             "receipts/1.safetensors.json", "SHA256SUMS"}) {
      published[name] = "unwanted";
    }
    hub_.Publish("main", kCommit, published);
  }
};

TEST_F(ContainerTest, IsDownloadedOnceAndThenServesOffline) {
  const std::filesystem::path folder = Resolve().folder;
  EXPECT_EQ(ReadTree(folder), files_);
  EXPECT_EQ(ReadFile(text::MetadataFile(folder, "tokenizer.json"), kKiB), "[1]");
  hub_.TakeRequests();
  Resolve();
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
  settings_.offline = true;
  EXPECT_EQ(Resolve().folder, folder);
  remove(folder / "tensors/2.safetensors");
  EXPECT_THAT(Resolving(), FailsWith("HF_HUB_OFFLINE", "tensors/2.safetensors"));
}

TEST_F(ContainerTest, NeedsNoConfigInItsRoot) {
  files_["metadata/config.json"] = files_.extract("config.json").mapped();
  hub_.Publish("main", kCommit, files_);
  const std::filesystem::path folder = Resolve({.files = ModelFiles::kConfig}).folder;
  EXPECT_EQ(ReadTree(folder), (Files{{"metadata/config.json", "{}"}}));
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(ContainerTest, HasHeadersToo) {
  const Headers headers = Fetch();
  ASSERT_EQ(headers.files.size(), 2) << headers.obstacle;
  EXPECT_EQ(headers.files[1].origin, "acme/tiny/tensors/2.safetensors");
}

TEST_F(ContainerTest, OneThatCannotBeReadIsRefusedBeforeItsWeights) {
  files_.erase("tensors/2.safetensors");
  hub_.Publish("main", kCommit, files_);
  EXPECT_THAT(Resolving(), FailsWith("no tensors/2.safetensors", "manifest"));

  files_[kCsfManifestFile] = R"({"schema": "lil-nvfp4-csf-checkpoint/1"})";
  hub_.Publish("main", kNextCommit, files_);
  EXPECT_THAT(Resolving(), FailsWith("NVFP4-CSF"));
  EXPECT_THAT([&] { FetchHeaders("acme/tiny", kNextCommit, settings_); }, FailsWith("NVFP4-CSF"));
  EXPECT_THAT(WeightRanges(), IsEmpty());
}

}  // namespace
}  // namespace ringlet::model::hub
