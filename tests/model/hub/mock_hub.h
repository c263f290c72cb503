#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/os/file.h"

namespace ringlet::model::hub {

using Files = std::map<std::string, std::string>;  // Name to content.

struct MockRequest {
  std::string method;
  std::string path;
  std::string query;
  std::map<std::string, std::string> headers;
  bool at_storage = false;  // Sent to the second server, which holds the weights.

  std::string Range() const { return headers.contains("Range") ? headers.at("Range") : "all"; }
  bool IsGetOf(std::string_view file) const { return method == "GET" && path.ends_with(file); }
};

struct MockReply {
  static constexpr int kHangUp = 0;  // As a status: close without a word.

  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  std::optional<size_t> cut_after;  // Bytes of the body to send before closing.
  bool stall = false;               // Go silent in place of closing.
};

// A socket on a free loopback port, which refuses connections until it listens.
struct LoopbackSocket {
  LoopbackSocket();

  Descriptor descriptor;
  std::string address;  // "127.0.0.1:port".
};

// Serves the model "acme/tiny" as huggingface.co does: small files through a relative redirect
// under their Git blob id, and weights from a second server under their SHA-256.
class MockHub {
 public:
  using Tamper = std::function<void(const MockRequest&, MockReply&)>;

  MockHub();

  std::string endpoint() const { return "http://" + hub_.address; }
  void Publish(const std::string& revision, const std::string& commit, Files files);

  // `tamper` may alter each reply. It runs on a server thread, one call at a time.
  void SetTamper(Tamper tamper);

  // The requests since the last call.
  std::vector<MockRequest> TakeRequests();

 private:
  void Accept(const std::stop_token& stop, const LoopbackSocket& listener);
  void Serve(const std::stop_token& stop, const Descriptor& client, bool at_storage);
  MockReply Answer(const MockRequest& request) const;
  MockReply List(const std::string& revision) const;
  MockReply Resolve(const MockRequest& request, const std::string& commit_and_file) const;

  LoopbackSocket hub_;
  LoopbackSocket storage_;
  std::mutex mutex_;
  std::map<std::string, std::string> commits_;  // By revision.
  std::map<std::string, Files> files_;          // By commit.
  Tamper tamper_;
  std::vector<MockRequest> requests_;
  std::vector<std::jthread> acceptors_;
};

std::string Sha256(const std::string& content);
std::string GitBlobId(const std::string& content);

}  // namespace ringlet::model::hub
