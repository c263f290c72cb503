#include "worker/sharing/slice_server.h"

#include <sys/socket.h>

#include <csignal>
#include <fstream>

#include <gmock/gmock.h>

#include "core/os/scratch_folder.h"
#include "model/synth/synth.h"
#include "proto/cluster_tls.h"
#include "tests/support/errors.h"

namespace ringlet::worker {
namespace {

using model::Slice;

transport::TlsMembership MembershipFor(std::string_view token) {
  const proto::ClusterTls tls = proto::DeriveClusterTls(token);
  return {tls.authority, tls.identity};
}

class SliceServerTest : public testing::Test {
 protected:
  SliceServerTest() {
    std::signal(SIGPIPE, SIG_IGN);
    model::WriteSyntheticModel(model::SynthPreset("tiny-moe"), 1, folder.path());
    content = ReadFile(file, 16 * kMiB);
  }

  transport::Wiring::Peer Serve(SliceServer::Source source) {
    transport::Listeners listeners("127.0.0.1");
    transport::Wiring::Peer peer{.name = fmt::format("rank {}", servers.size()),
                                 .doors = {listeners.endpoint().tcp}};
    servers.emplace_front(std::move(listeners), member, std::move(source));
    return peer;
  }
  transport::Wiring::Peer ServeFolder() {
    return Serve([this](const std::stop_token&) { return model::Checkpoint(folder.path()); });
  }

  static std::string Fetch(SliceClient& client, const Slice& piece, int64_t bytes = 1) {
    std::string got(bytes, '\0');
    client.Fetch(piece, std::as_writable_bytes(std::span(got)));
    return got;
  }

  ScratchFolder folder;
  std::filesystem::path file = folder.path() / "model.safetensors";
  std::string content;
  transport::TlsMembership member = MembershipFor("the cluster's");
  transport::AbortSignal abort;
  std::list<SliceServer> servers;
};

TEST_F(SliceServerTest, TwoRelaysPassOnAShardsColumns) {
  SliceClient client(Serve(Serve(ServeFolder())), member, abort);
  EXPECT_EQ(Fetch(client, {0, 5000, 3, 7, 40'000}, 21),
            content.substr(5000, 7) + content.substr(45'000, 7) + content.substr(85'000, 7));
  EXPECT_EQ(model::Skeleton::Parse(client.FetchSkeleton()).files.at(0).size, content.size());
}

TEST_F(SliceServerTest, OnlyAMemberIsAnsweredAndOnlyAMemberIsBelieved) {
  const transport::Wiring::Peer source = ServeFolder();
  SliceClient stranger(source, MembershipFor("a guess"), abort);
  EXPECT_THAT([&] { Fetch(stranger, Slice::Range(0, 0, 1)); }, FailsWith<Error>("certificate"));
  // This one trusts the server, and so is stopped by the server alone.
  SliceClient trusting(source,
                       {proto::DeriveClusterTls("the cluster's").authority,
                        proto::DeriveClusterTls("a guess").identity},
                       abort);
  EXPECT_THAT([&] { Fetch(trusting, Slice::Range(0, 0, 1)); }, FailsWith<Error>("rank 0"));
}

TEST_F(SliceServerTest, NothingOutsideTheModelsFilesCanBeAskedFor) {
  SliceClient client(ServeFolder(), member, abort);
  const int64_t size = std::ssize(content);
  std::vector<std::byte> got;
  for (const Slice& piece : {Slice::Range(1, 0, 1), Slice::Range(-2, 0, 1), Slice::Range(0, -1, 1),
                             Slice::Range(0, size, 1), Slice::Range(0, INT64_MAX, 1), Slice{},
                             Slice{0, 0, INT64_MAX, 2, INT64_MAX}, Slice{0, 0, 2, 1, size}})
    EXPECT_THAT([&] { client.Ask(piece, got, [] {}); }, FailsWith<Error>("no piece"));
  EXPECT_EQ(Fetch(client, Slice::Range(0, size - 1, 1)), content.substr(size - 1));
}

TEST_F(SliceServerTest, AFileThatChangesIsNoLongerPassedOn) {
  SliceClient client(Serve(ServeFolder()), member, abort);
  Fetch(client, Slice::Range(0, 0, 1));
  std::ofstream(file, std::ios::app) << "more";
  EXPECT_THAT([&] { Fetch(client, Slice::Range(0, 0, 1)); },
              FailsWith<Error>("it asked rank 0", "may have changed"));
}

TEST_F(SliceServerTest, APieceThatFailsItsDigestIsAskedForAgain) {
  const transport::Listeners listeners("127.0.0.1");
  const std::string text = "weights";
  const Slice piece = Slice::Range(0, 0, std::ssize(text));
  // The first answer is spoilt, as by a relay's memory, and the second is cut short.
  std::jthread source([&] {
    for (const std::string_view sent : {"weighty", "wei", "weights"}) {
      pollfd caller{listeners.sockets().back().get(), POLLIN, 0};
      ASSERT_EQ(poll(&caller, 1, 30'000), 1);
      transport::TlsStream stream(Descriptor(accept4(caller.fd, nullptr, nullptr, SOCK_NONBLOCK)),
                                  transport::TlsStream::Role::kListener, member, abort,
                                  kSlicePatience);
      Slice asked;
      stream.Read(BytesOfFrame(asked));
      SliceReply reply{.bytes = asked.bytes()};
      asked.DigestOf(std::as_bytes(std::span(text))).copy(reply.digest.data(), reply.digest.size());
      stream.Write(BytesOfFrame(std::as_const(reply)), std::as_bytes(std::span(sent)));
    }
  });
  SliceClient client({.doors = {listeners.endpoint().tcp}}, member, abort);
  EXPECT_EQ(Fetch(client, piece, piece.bytes()), text);
}

}  // namespace
}  // namespace ringlet::worker
