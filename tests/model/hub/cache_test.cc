// Which files are fetched, where they go, and when the cache answers alone.

#include "core/os/file.h"
#include "core/units.h"
#include "tests/model/hub/fixture.h"

namespace ringlet::model::hub {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

using CacheTest = HubTest;

TEST_F(CacheTest, AFolderWinsOverAHubName) {
  fs::create_directories(scratch_.path() / "acme/tiny");
  const fs::path before = fs::current_path();
  fs::current_path(scratch_.path());
  const LocalModel model = ResolveModel({.name = "acme/tiny", .refresh = true});
  fs::current_path(before);
  EXPECT_EQ(model.folder, fs::canonical(scratch_.path()) / "acme/tiny");
  EXPECT_EQ(model.commit, "");
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_F(CacheTest, ABadPathIsReportedWithoutTheHub) {
  for (const std::string name : {"/no/such", "./tiny", "../tiny", "~/tiny", "a/b/c", "tiny", ""}) {
    EXPECT_THAT([&] { ResolveModel({.name = name}); }, FailsWith("folder '" + name, "owner/model"));
  }
  const fs::path file = scratch_.path() / kWeights;
  Put(file, weights_);
  EXPECT_THAT([&] { ResolveModel({.name = file}); }, FailsWith(file.string(), "is a file"));
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_F(CacheTest, WritesTheStandardLayout) {
  const LocalModel model = ResolveModel({.name = "acme/tiny"});
  EXPECT_EQ(model.commit, kCommit);
  EXPECT_EQ(model.folder, Snapshot());
  EXPECT_EQ(ReadTree(model.folder), files_);
  EXPECT_EQ(ReadTree(InCache("refs")), (Files{{"main", kCommit}}));
  EXPECT_EQ(fs::read_symlink(model.folder / kWeights), "../../blobs/" + Sha256(weights_));
  EXPECT_EQ(fs::read_symlink(model.folder / "config.json"),
            "../../blobs/" + GitBlobId(files_["config.json"]));
  EXPECT_EQ(ReadTree(InCache("blobs")).size(), files_.size());
  EXPECT_TRUE(fs::exists(InCache(".no_exist") / kCommit / "chat_template.jinja"));
}

TEST_F(CacheTest, FetchesOnlyWhatServingNeeds) {
  const Files wanted = {
      {"config.json", "{}"},
      {"generation_config.json", "{}"},
      {"tokenizer.json", "[1]"},
      {"tokenizer_config.json", "[2]"},
      {"chat_template.jinja", ""},
      {"additional_chat_templates/tool_use.jinja", "3"},
      {"encoding/encoding_dsv4.py", "4"},
      {"encoding/encoding.py", "5"},
      {"encoding/encoding_dsv32.py", "6"},
      {"tiktoken.model", "7"},
      {kIndex, R"({"weight_map": {"a": "1.safetensors", "b": "more/2 #?.safetensors",
                                  "c": "1.safetensors"}})"},
      {"1.safetensors", "one"},
      {"more/2 #?.safetensors", "two"}};
  Files published = wanted;
  for (const char* name : {kWeights, "consolidated.safetensors", "pytorch_model.bin", "README.md",
                           "onnx/model.onnx", "onnx/config.json", "encoding/test_encoding.py"}) {
    published[name] = "unwanted";
  }
  hub_.Publish("main", kCommit, published);
  EXPECT_EQ(ReadTree(Resolve().folder), wanted);
}

TEST_F(CacheTest, PlanningTakesTheConfigAndServingAddsTheRestOfThatCommit) {
  const LocalModel planned = Resolve({.files = ModelFiles::kConfig});
  EXPECT_EQ(ReadTree(planned.folder), (Files{{"config.json", files_["config.json"]}}));
  hub_.TakeRequests();
  Resolve({.files = ModelFiles::kConfig});
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());

  hub_.Publish("main", kNextCommit, {});
  EXPECT_EQ(Resolve().commit, kCommit);
  EXPECT_EQ(ReadTree(Snapshot()), files_);
  EXPECT_THAT(hub_.TakeRequests(),
              Each(Field(&MockRequest::path, testing::Not(HasSubstr("config.json")))));
}

TEST_F(CacheTest, ACachedConfigDoesNotHideTheQuantizationBesideIt) {
  files_["hf_quant_config.json"] = "{}";
  hub_.Publish("main", kCommit, files_);
  Put(InCache("refs/main"), kCommit);
  Put(Snapshot() / "config.json", files_["config.json"]);
  for (const ModelFiles files : {ModelFiles::kConfig, ModelFiles::kAll}) {
    EXPECT_TRUE(fs::exists(Resolve({.files = files}).folder / "hf_quant_config.json"));
    Resolve();
    if (files == ModelFiles::kConfig) fs::remove(Snapshot() / "hf_quant_config.json");
  }
}

TEST_F(CacheTest, ACompleteSnapshotNeedsNoRequest) {
  Resolve();
  hub_.TakeRequests();
  EXPECT_EQ(Resolve().folder, Snapshot());
  EXPECT_EQ(Resolve({.revision = kCommit}).folder, Snapshot());
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_F(CacheTest, ASnapshotThatLacksTheEncoderGainsIt) {
  files_["encoding/encoding.py"] = "A = 1";
  hub_.Publish("main", kCommit, files_);
  fs::remove_all(Resolve().folder / "encoding");
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(CacheTest, RefreshFollowsTheBranchAndReusesBlobs) {
  Resolve();
  files_["config.json"] = "{}";
  hub_.Publish("main", kNextCommit, files_);
  hub_.TakeRequests();
  EXPECT_EQ(Resolve({.refresh = true}).commit, kNextCommit);
  EXPECT_EQ(ReadTree(Snapshot(kNextCommit)), files_);
  EXPECT_THAT(WeightRanges(), IsEmpty());
  EXPECT_EQ(Resolve().commit, kNextCommit);
}

TEST_F(CacheTest, AFailedRefreshKeepsTheSnapshotThatWorked) {
  Resolve();
  files_[kWeights] = "newer";
  hub_.Publish("main", kNextCommit, files_);
  TamperWithWeights([](MockReply& reply) { reply = {.status = 503}; });
  EXPECT_THAT(Resolving({.refresh = true}), FailsWith<Error>("503"));
  EXPECT_EQ(Resolve().commit, kCommit);
}

TEST_F(CacheTest, RefreshReplacesAFileThatWasCutShort) {
  fs::resize_file(Resolve().folder / kWeights, 10);
  EXPECT_EQ(ReadTree(Resolve({.refresh = true}).folder), files_);
}

TEST_F(CacheTest, ADeletedBlobIsFetchedAgain) {
  fs::remove(fs::canonical(Resolve().folder / kWeights));
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(CacheTest, RevisionsMayHoldSlashesAndCommitsGetNoRef) {
  Resolve({.revision = kCommit});
  hub_.Publish("refs/pr/7", kNextCommit, files_);
  Resolve({.revision = "refs/pr/7"});
  EXPECT_EQ(ReadTree(InCache("refs")), (Files{{"refs/pr/7", kNextCommit}}));
}

TEST_F(CacheTest, ADamagedRefIsReplaced) {
  Put(InCache("refs/main"), "../..");
  EXPECT_EQ(Resolve().commit, kCommit);
  EXPECT_EQ(ReadFile(InCache("refs/main"), kKiB), kCommit);
}

TEST_F(CacheTest, OfflineModeUsesTheCacheOrSaysWhatIsMissing) {
  settings_.offline = true;
  EXPECT_THAT(Resolving(), FailsWith("HF_HUB_OFFLINE", "revision 'main'"));
  Put(InCache("refs/main"), kCommit);
  Put(Snapshot() / "config.json", "{}");
  EXPECT_THAT(Resolving(), FailsWith("HF_HUB_OFFLINE", kWeights));
  Put(Snapshot() / kWeights, weights_);
  EXPECT_EQ(Resolve({.refresh = true}).folder, Snapshot());
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

// As Python's snapshot_download leaves it: no markers of absent files.
class PythonCacheTest : public HubTest {
 protected:
  PythonCacheTest() {
    Put(InCache("refs/main"), kCommit);
    for (const auto& [name, content] : files_) Put(Snapshot() / name, content);
  }
};

TEST_F(PythonCacheTest, ItsListOfFilesProvesASnapshotComplete) {
  Put(InCache("trees") / fmt::format("{}.json", kCommit),
      R"({"format_version": 1,
          "files": {"config.json": {}, "tokenizer.json": {}, "model.safetensors": {}}})");
  EXPECT_EQ(Resolve().folder, Snapshot());
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
  fs::remove(Snapshot() / "tokenizer.json");
  EXPECT_EQ(ReadTree(Resolve().folder), files_);
}

TEST_F(PythonCacheTest, WithoutAListTheHubIsAskedOnce) {
  Resolve();
  Resolve();
  EXPECT_EQ(hub_.TakeRequests().size(), 1);
}

TEST_F(PythonCacheTest, WithoutAListItIsUsedRatherThanWaitMinutesForTheHub) {
  for (const int status : {429, 503}) {
    hub_.SetTamper([status](const MockRequest&, MockReply& reply) {
      reply = {status, {{"RateLimit", R"("api";r=0;t=300)"}}};
    });
    EXPECT_EQ(Resolve().folder, Snapshot());
  }
  EXPECT_EQ(timer_.Elapsed(), std::chrono::seconds(15));
}

TEST_F(PythonCacheTest, WithoutAListOrANetworkItIsUsedUnlessRefreshing) {
  const LoopbackSocket closed;
  settings_.endpoint = "http://" + closed.address;
  EXPECT_EQ(Resolve().folder, Snapshot());
  EXPECT_THAT(Resolving({.refresh = true}), FailsWith<Error>("Cannot reach"));
}

}  // namespace
}  // namespace ringlet::model::hub
