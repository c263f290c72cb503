// What the hub refuses, and what is refused from the hub.

#include "tests/model/hub/fixture.h"

namespace ringlet::model::hub {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::ThrowsMessage;

class RefusalTest : public HubTest {
 protected:
  void ListAs(const std::string& body) {
    hub_.SetTamper([body](const MockRequest&, MockReply& reply) { reply = {.body = body}; });
  }

  void RedirectWeightsWith(const std::string& header, const std::string& value) {
    hub_.SetTamper([=](const MockRequest&, MockReply& reply) {
      if (reply.status == 302) reply.headers[header] = value;
    });
  }

  void PublishIndex(const std::string& index) {
    files_[kIndex] = index;
    hub_.Publish("main", kCommit, files_);
    std::filesystem::remove_all(settings_.cache);
  }
};

TEST_F(RefusalTest, MissingModel) {
  EXPECT_THAT(Resolving({.name = "acme/typo"}),
              FailsWith("acme/typo", "no such model", "set HF_TOKEN"));
  EXPECT_EQ(hub_.TakeRequests().size(), 1);
  EXPECT_FALSE(std::filesystem::exists(settings_.cache));
}

TEST_F(RefusalTest, MissingOrUnsafeRevision) {
  EXPECT_THAT(Resolving({.revision = "v9"}), FailsWith("no revision 'v9'", "branches"));
  for (const char* revision : {"", "../../main", "/main", "a\nb"}) {
    EXPECT_THAT(Resolving({.revision = revision}), FailsWith("not a revision"));
  }
}

TEST_F(RefusalTest, GatedModel) {
  hub_.SetTamper([](const MockRequest& request, MockReply& reply) {
    if (request.method == "HEAD")
      reply = {.status = 403, .headers = {{"X-Error-Code", "GatedRepo"}}};
  });
  EXPECT_THAT(Resolving(), FailsWith("gated", "Accept its terms", "set HF_TOKEN"));
  settings_.token = "hf_secret";
  EXPECT_THAT(Resolving(), ThrowsMessage<InputError>(AllOf(HasSubstr("check that your token"),
                                                           Not(HasSubstr("secret")))));
}

TEST_F(RefusalTest, ModelWithoutSafetensorsCanOnlyBePlanned) {
  hub_.Publish("main", kCommit, {{"config.json", "{}"}, {"pytorch_model.bin", "pickle"}});
  EXPECT_THAT(Resolving(), FailsWith("acme/tiny has no safetensors"));
  EXPECT_EQ(Resolve({.files = ModelFiles::kConfig}).commit, kCommit);
}

TEST_F(RefusalTest, ModelWithoutConfig) {
  hub_.Publish("main", kCommit, {{kWeights, weights_}});
  EXPECT_THAT(Resolving(), FailsWith("acme/tiny has no config.json"));
}

TEST_F(RefusalTest, BadIndex) {
  for (const char* name : {R"("../../x.safetensors")", R"("/x.safetensors")", R"("x.bin")",
                           R"("x\u0000.safetensors")", "7"}) {
    PublishIndex(fmt::format(R"({{"weight_map": {{"w": {}}}}})", name));
    EXPECT_THAT(Resolving(), FailsWith("not a safetensors file inside")) << name;
  }
  PublishIndex(R"({"weight_map": {"w": "lost.safetensors"}})");
  EXPECT_THAT(Resolving(), FailsWith("no lost.safetensors", "index"));
  PublishIndex(R"({"weight_map": {}})");
  EXPECT_THAT(Resolving(), FailsWith("lists no weights"));
  EXPECT_THAT(WeightRanges(), IsEmpty());
}

TEST_F(RefusalTest, BadListing) {
  for (const char* body : {"<html>Sign in to the guest network</html>", R"({"sha": 5})", ""}) {
    ListAs(body);
    EXPECT_THAT(Resolving(), FailsWith<Error>("other than a list of files", "HF_ENDPOINT"));
  }
  ListAs(R"({"sha": "../\u001b[2J", "siblings": []})");
  EXPECT_THAT(Resolving(), FailsWith<Error>("the commit '../\\x1b[2J'"));
  ListAs(fmt::format(R"({{"sha": "{}", "siblings": []}})", kNextCommit));
  EXPECT_THAT(Resolving({.revision = kCommit}), FailsWith<Error>("the commit", kNextCommit));
}

TEST_F(RefusalTest, BadDescriptionOfAFile) {
  RedirectWeightsWith("X-Linked-Etag", "\"../../../escaped\"");
  EXPECT_THAT(Resolving(), FailsWith<Error>("'../../../escaped' as the checksum"));
  RedirectWeightsWith("X-Repo-Commit", kNextCommit);
  EXPECT_THAT(Resolving(), FailsWith<Error>("from commit", kNextCommit));
  for (const char* size : {"-1", "", "12x", "9223372036854775807"}) {
    RedirectWeightsWith("X-Linked-Size", size);
    EXPECT_THAT(Resolving(), FailsWith<Error>("no valid size")) << size;
  }
  EXPECT_FALSE(std::filesystem::exists(settings_.cache));
}

TEST_F(RefusalTest, BadRedirect) {
  RedirectWeightsWith("Location", "file://" + scratch_.path().string());
  EXPECT_THAT(Resolving(), FailsWith<Error>("other than a web address"));
  RedirectWeightsWith("Location", kWeights);
  EXPECT_THAT(Resolving(), FailsWith<Error>("more than 20 redirects"));
}

TEST_F(RefusalTest, BytesThatWereNotAskedFor) {
  TamperWithWeights([](MockReply& reply) {
    reply.status = 206;
    reply.headers["Content-Range"] = "bytes 5-99999/100000";
  });
  EXPECT_THAT(Resolving(), FailsWith<Error>("wrong part"));
  TamperWithWeights([](MockReply& reply) { reply.body += "more"; });
  EXPECT_THAT(Resolving(), FailsWith<Error>("more than the 100000 bytes"));
}

TEST_F(RefusalTest, StorageThatRefusesIsNamedWithoutItsSignedAddress) {
  TamperWithWeights([](MockReply& reply) { reply = {.status = 403}; });
  EXPECT_THAT(Resolving(), ThrowsMessage<Error>(
                               AllOf(HasSubstr("answered HTTP 403"), Not(HasSubstr("/signed/")))));
}

TEST_F(RefusalTest, OnlyTheHubSeesTheToken) {
  environment_.Set("HF_TOKEN", "hf_secret");
  ResolveModel({.name = "acme/tiny"});
  int storage_requests = 0;
  for (MockRequest& request : hub_.TakeRequests()) {
    storage_requests += request.at_storage ? 1 : 0;
    EXPECT_EQ(request.headers["Authorization"], request.at_storage ? "" : "Bearer hf_secret");
  }
  EXPECT_EQ(storage_requests, 1);
}

TEST_F(RefusalTest, EndpointThatIsNoWebAddress) {
  settings_.endpoint = hub_.endpoint().substr(std::string_view("http://").size());
  EXPECT_THAT(Resolving(), FailsWith("HF_ENDPOINT"));
}

}  // namespace
}  // namespace ringlet::model::hub
