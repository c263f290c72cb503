#include "tests/model/hub/mock_hub.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <sstream>

#include <openssl/evp.h>

#include "core/error.h"

namespace ringlet::model::hub {
namespace {

std::string Digest(const EVP_MD* kind, const std::string& content) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  RINGLET_CHECK(EVP_Digest(content.data(), content.size(), digest.data(), &size, kind, nullptr));
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

// False once `stop` is requested.
bool WaitToRead(const Descriptor& socket, const std::stop_token& stop) {
  pollfd watched = {.fd = socket.get(), .events = POLLIN};
  while (!stop.stop_requested()) {
    if (poll(&watched, 1, /*timeout=*/5) > 0) return true;
  }
  return false;
}

std::string Unescape(std::string path) {
  for (size_t at = path.find('%'); at != std::string::npos; at = path.find('%', at + 1)) {
    path.replace(at, 3, 1, static_cast<char>(std::stoi(path.substr(at + 1, 2), nullptr, 16)));
  }
  return path;
}

std::optional<MockRequest> Receive(const Descriptor& client, const std::stop_token& stop) {
  std::string text;
  while (!text.ends_with("\r\n\r\n")) {
    std::array<char, 4096> piece = {};
    if (!WaitToRead(client, stop)) return std::nullopt;
    const ssize_t count = recv(client.get(), piece.data(), piece.size(), 0);
    if (count <= 0) return std::nullopt;
    text.append(piece.data(), count);
  }
  MockRequest request;
  std::istringstream lines(text);
  std::string version;
  lines >> request.method >> request.path >> version;
  if (const size_t mark = request.path.find('?'); mark != std::string::npos) {
    request.query = request.path.substr(mark + 1);
    request.path.erase(mark);
  }
  for (std::string name, value; lines >> name >> std::ws && std::getline(lines, value, '\r');) {
    request.headers[name.substr(0, name.size() - 1)] = value;
  }
  return request;
}

MockReply Missing(const std::string& code) {
  return {.status = 404, .headers = {{"X-Error-Code", code}}, .body = "Not found"};
}

MockReply Content(const MockRequest& request, const std::string& content) {
  const auto range = request.headers.find("Range");
  if (range == request.headers.end()) return {.body = content};
  const size_t begin = std::stoul(range->second.substr(std::string_view("bytes=").size()));
  if (begin >= content.size()) return {.status = 416};
  const std::string last = range->second.substr(range->second.find('-') + 1);
  const size_t end = last.empty() ? content.size() : std::min(content.size(), std::stoul(last) + 1);
  return {
      .status = 206,
      .headers = {{"Content-Range", fmt::format("bytes {}-{}/{}", begin, end - 1, content.size())}},
      .body = content.substr(begin, end - begin)};
}

}  // namespace

LoopbackSocket::LoopbackSocket() : descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in bound = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof bound;
  RINGLET_CHECK(bind(descriptor.get(), reinterpret_cast<sockaddr*>(&bound), size) == 0);
  RINGLET_CHECK(getsockname(descriptor.get(), reinterpret_cast<sockaddr*>(&bound), &size) == 0);
  address = fmt::format("127.0.0.1:{}", ntohs(bound.sin_port));
}

MockHub::MockHub() {
  for (const LoopbackSocket* listener : {&hub_, &storage_}) {
    RINGLET_CHECK(listen(listener->descriptor.get(), SOMAXCONN) == 0);
    acceptors_.emplace_back(
        [this, listener](const std::stop_token& stop) { Accept(stop, *listener); });
  }
}

void MockHub::Publish(const std::string& revision, const std::string& commit, Files files) {
  const std::lock_guard lock(mutex_);
  commits_[revision] = commits_[commit] = commit;
  files_[commit] = std::move(files);
}

void MockHub::SetTamper(Tamper tamper) {
  const std::lock_guard lock(mutex_);
  tamper_ = std::move(tamper);
}

std::vector<MockRequest> MockHub::TakeRequests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void MockHub::Accept(const std::stop_token& stop, const LoopbackSocket& listener) {
  std::vector<std::jthread> connections;
  while (WaitToRead(listener.descriptor, stop)) {
    const int client = accept(listener.descriptor.get(), nullptr, nullptr);
    connections.emplace_back([&, client] { Serve(stop, Descriptor(client), &listener != &hub_); });
  }
}

void MockHub::Serve(const std::stop_token& stop, const Descriptor& client, bool at_storage) {
  std::optional<MockRequest> request = Receive(client, stop);
  if (!request) return;
  request->at_storage = at_storage;
  MockReply reply;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(*request);
    reply = Answer(*request);
    if (tamper_) tamper_(*request, reply);
  }
  if (reply.status == MockReply::kHangUp) return;
  reply.headers.try_emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (request->method != "HEAD") text += reply.body.substr(0, reply.cut_after.value_or(SIZE_MAX));
  send(client.get(), text.data(), text.size(), MSG_NOSIGNAL);
  if (reply.stall) WaitToRead(client, stop);
}

MockReply MockHub::Answer(const MockRequest& request) const {
  constexpr std::string_view kList = "/api/models/acme/tiny/revision/";
  if (request.path.starts_with(kList)) {
    const std::string revision = request.path.substr(kList.size());
    return revision.find('/') == std::string::npos ? List(Unescape(revision))
                                                   : MockReply{.status = 400};
  }
  for (const std::string_view prefix : {"/acme/tiny/resolve/", "/cached/", "/signed/"}) {
    if (request.path.starts_with(prefix)) {
      return Resolve(request, request.path.substr(prefix.size()));
    }
  }
  return {.status = 401, .body = "Invalid username or password."};
}

MockReply MockHub::List(const std::string& revision) const {
  if (!commits_.contains(revision)) return Missing("RevisionNotFound");
  const std::string& commit = commits_.at(revision);
  std::string siblings = R"({"rfilename": ".gitattributes"})";
  for (const auto& [name, content] : files_.at(commit)) {
    siblings += fmt::format(R"(, {{"rfilename": "{}"}})", name);
  }
  return {.body = fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", commit, siblings)};
}

// Takes commits only, so a client that did not pin one fails.
MockReply MockHub::Resolve(const MockRequest& request, const std::string& commit_and_file) const {
  const size_t slash = commit_and_file.find('/');
  const std::string commit = commit_and_file.substr(0, slash);
  const std::string name = Unescape(commit_and_file.substr(slash + 1));
  if (!files_.contains(commit)) return Missing("RevisionNotFound");
  if (!files_.at(commit).contains(name)) return Missing("EntryNotFound");
  const std::string& content = files_.at(commit).at(name);
  if (request.at_storage) return Content(request, content);
  if (name.ends_with(".safetensors")) {
    return {.status = 302,
            .headers = {{"Location", "http://" + storage_.address + "/signed/" + commit_and_file},
                        {"X-Repo-Commit", commit},
                        {"ETag", "\"of-the-redirect\""},
                        {"X-Linked-Etag", '"' + Sha256(content) + '"'},
                        {"X-Linked-Size", std::to_string(content.size())}},
            .body = "Found"};
  }
  if (!request.path.starts_with("/cached/")) {
    return {
        .status = 307, .headers = {{"Location", "/cached/" + commit_and_file}}, .body = "Moved"};
  }
  MockReply reply = Content(request, content);
  reply.headers["X-Repo-Commit"] = commit;
  reply.headers["ETag"] = "W/\"" + GitBlobId(content) + '"';
  return reply;
}

std::string Sha256(const std::string& content) { return Digest(EVP_sha256(), content); }

std::string GitBlobId(const std::string& content) {
  return Digest(EVP_sha1(), "blob " + std::to_string(content.size()) + '\0' + content);
}

}  // namespace ringlet::model::hub
