#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "model/hub/byte_range.h"
#include "model/hub/http.h"
#include "model/hub/listing.h"
#include "model/hub/retry.h"
#include "model/hub/settings.h"
#include "model/hub/signed_url.h"

namespace ringlet::model::hub {

struct RemoteFile {
  std::string commit;
  std::string name;
  std::string etag;  // Passes IsEtag.
  int64_t size = 0;
  std::string location;  // Where the hub redirected to, if anywhere. Secret, and it may expire.
};

// What a read does when the server sends the whole file in place of a range.
enum class IfIgnored { kThrow, kTakeTheRange, kTakeTheRest };
struct RangeIgnored {};

// One connection to one model's repository on the hub. Calls retry what may pass; they throw
// InputError for what is missing or closed to the user, and Error for the rest.
class Repository {
 public:
  // `settings` and `backoff` outlive this object.
  Repository(const Settings& settings, Backoff& backoff, std::string model,
             const std::stop_token& stop);
  // Another connection, for another thread.
  Repository(const Repository& pattern, const std::stop_token& stop);

  const Settings& settings() const { return settings_; }
  const std::stop_token& stop() const { return stop_; }

  Listing List(const std::string& revision, Duration patience);
  RemoteFile Describe(const std::string& commit, const std::string& name);

  // Gives `sink` each byte of `range` once, in order, however often the connection drops. `url`
  // starts as the file's location. An empty range takes no request.
  void Read(const RemoteFile& file, SignedUrl& url, ByteRange range, IfIgnored if_ignored,
            const ByteSink& sink, const Warn& warn = {});

 private:
  // One attempt at a GET of the file, which renews `url` if that is refused or, with `suspect`,
  // if it fails at all.
  void Get(const RemoteFile& file, SignedUrl& url, ByteRange range, bool suspect,
           const BodySink& sink);
  RemoteFile Head(const std::string& commit, const std::string& name);

  // One attempt, through redirects. A HEAD stops at the redirect that leaves the hub, because that
  // is the response that describes the file. `subject` names what is asked for. Follow returns a
  // refusal, where Ask throws.
  HttpResponse Follow(HttpRequest request, const std::string& subject, const BodySink& sink);
  HttpResponse Ask(HttpRequest request, const std::string& subject, const BodySink& sink);

  [[noreturn]] void BackOff(const HttpResponse& response, const std::string& server) const;
  [[noreturn]] void Refuse(const HttpResponse& response, const std::string& subject) const;
  [[noreturn]] void Distrust(const std::string& problem) const;
  std::string FileUrl(const std::string& commit, const std::string& name) const;

  const Settings& settings_;
  Backoff& backoff_;
  std::string model_;
  std::string origin_;  // The only server that sees the token.
  std::stop_token stop_;
  HttpClient http_;
};

}  // namespace ringlet::model::hub
