#include "model/hub/api.h"

#include <algorithm>

#include "core/error.h"
#include "core/units.h"
#include "model/hub/http_fields.h"
#include "model/hub/names.h"

namespace ringlet::model::hub {
namespace {

constexpr int kMaxRedirects = 20;
constexpr size_t kMaxListingBytes = 64 * kMiB;
// After so many failures in a row, the hub may know a better server than the one it redirected to.
constexpr int kFailuresToRenew = 3;

std::string_view EtagOf(const HttpResponse& response) {
  std::string_view etag = response.Header("x-linked-etag");
  if (etag.empty()) etag = response.Header("etag");
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.starts_with('"')) etag.remove_prefix(1);
  if (etag.ends_with('"')) etag.remove_suffix(1);
  return etag;
}

std::optional<int64_t> SizeOf(const HttpResponse& response) {
  const std::string_view linked = response.Header("x-linked-size");
  if (!linked.empty() || !response.redirect.empty()) return ParseCount(linked);
  return ParseCount(response.Header("content-length"));
}

// Where in the file the body of a response starts.
std::optional<int64_t> FirstByteOf(const HttpResponse& response) {
  return response.status == 206 ? ParseRangeStart(response.Header("content-range")) : 0;
}

bool IsRefusal(const HttpResponse& response) {
  return response.status / 100 != 2 && response.redirect.empty();
}

Duration RequestedWait(const HttpResponse& response) {
  using std::chrono::seconds;
  const std::optional<seconds> retry_after =
      ParseRetryAfter(response.Header("retry-after"), response.Header("date"));
  if (response.status != 429) return retry_after.value_or(seconds(0));
  if (const std::optional<seconds> reset = ParseRateLimit(response.Header("ratelimit"))) {
    return std::max(*reset + seconds(1), retry_after.value_or(seconds(0)));  // It may round down.
  }
  return retry_after.value_or(seconds(10));
}

// Thrown by a sink that has all that it wants, to end the transfer.
struct Enough {};

template <class Attempt>
auto UntilDone(Retries& retries, const Attempt& attempt) {
  while (true) {
    try {
      return attempt();
    } catch (const TransientError& failure) {
      retries.WaitAfter(failure);
    }
  }
}

}  // namespace

Repository::Repository(const Settings& settings, Backoff& backoff, std::string model,
                       const std::stop_token& stop)
    : settings_(settings),
      backoff_(backoff),
      model_(std::move(model)),
      origin_(OriginOf(settings.endpoint).value_or("")),
      stop_(stop),
      http_(settings, backoff, stop) {
  if (origin_.empty()) {
    throw InputError("HF_ENDPOINT is not a web address. Write it like https://huggingface.co.");
  }
}

Repository::Repository(const Repository& pattern, const std::stop_token& stop)
    : Repository(pattern.settings_, pattern.backoff_, pattern.model_, stop) {}

Listing Repository::List(const std::string& revision, Duration patience) {
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, model_,
                                      EscapeForUrl(revision));
  const std::string subject = fmt::format("revision '{}'", revision);
  Retries retries(backoff_, patience, "list the files of " + model_, stop_);
  std::optional<Listing> listing = UntilDone(retries, [&] {
    std::string body;
    Ask({.url = url}, subject, [&](const HttpResponse&, std::string_view piece) {
      body += piece;
      if (body.size() > kMaxListingBytes) Distrust("an endless list of files");
    });
    return ParseListing(body);
  });
  if (!listing) Distrust("something other than a list of files");
  if (!IsCommit(listing->commit) || (IsCommit(revision) && listing->commit != revision)) {
    Distrust(fmt::format("the commit '{}' for {}", Printable(listing->commit), subject));
  }
  return std::move(*listing);
}

RemoteFile Repository::Describe(const std::string& commit, const std::string& name) {
  Retries retries(backoff_, settings_.patience, fmt::format("look up {} of {}", name, model_),
                  stop_);
  return UntilDone(retries, [&] { return Head(commit, name); });
}

void Repository::Read(const RemoteFile& file, SignedUrl& url, ByteRange range, IfIgnored if_ignored,
                      const ByteSink& sink, const Warn& warn) {
  const int64_t limit = if_ignored == IfIgnored::kTakeTheRest ? file.size : range.end;
  int64_t wanted = range.begin;     // The first byte that the sink lacks.
  std::optional<int64_t> position;  // Of the next byte of the current response.
  Retries retries(backoff_, settings_.patience, fmt::format("download {} of {}", file.name, model_),
                  stop_, warn);
  const auto take = [&](const HttpResponse& response, std::string_view piece) {
    if (response.status != 206 && if_ignored == IfIgnored::kThrow) throw RangeIgnored();
    if (!position) position = FirstByteOf(response);
    if (!position || *position > wanted) Distrust("the wrong part of " + file.name);
    const int64_t repeated = wanted - *position;
    *position += std::ssize(piece);
    if (*position > file.size) {
      Distrust(fmt::format("more than the {} bytes of {}", file.size, file.name));
    }
    if (const int64_t reached = std::min(*position, limit); reached > wanted) {
      sink(piece.substr(repeated, reached - wanted));
      wanted = reached;
      retries.NoteProgress();
    }
    if (*position > limit) throw Enough();
  };
  UntilDone(retries, [&] {
    while (wanted < range.end) {  // A server may send less than was asked for.
      const int64_t before = wanted;
      position.reset();
      try {
        Get(file, url, {wanted, range.end}, retries.failures() + 1 >= kFailuresToRenew, take);
      } catch (const Enough&) {
        return;
      }
      if (wanted == before) throw TransientError("it ended at byte {} of {}", wanted, file.size);
    }
  });
}

void Repository::Get(const RemoteFile& file, SignedUrl& url, ByteRange range, bool suspect,
                     const BodySink& sink) {
  HttpRequest request;
  if (range.size() < file.size) {
    request.headers.push_back(fmt::format("Range: bytes={}-{}", range.begin, range.end - 1));
  }
  for (const bool renewed : {false, true}) {
    // By a HEAD without a range, so that the signature cannot be bound to one.
    const SignedUrl::Lease lease = url.Get([&] { return Head(file.commit, file.name).location; });
    if (lease.url.empty()) break;
    request.url = lease.url;
    try {
      if (!IsRefusal(Follow(request, file.name, sink))) return;
    } catch (const TransientError&) {
      if (suspect) url.Expire(lease);
      throw;
    }
    renewed ? url.Abandon() : url.Expire(lease);
  }
  request.url = FileUrl(file.commit, file.name);
  Ask(std::move(request), file.name, sink);
}

RemoteFile Repository::Head(const std::string& commit, const std::string& name) {
  const std::string url = FileUrl(commit, name);
  const HttpResponse response = Ask({.method = HttpMethod::kHead, .url = url}, name, {});
  const std::string_view served = response.Header("x-repo-commit");
  if (!served.empty() && served != commit) {
    Distrust(fmt::format("{} from commit '{}' in place of {}", name, Printable(served), commit));
  }
  const std::string_view etag = EtagOf(response);
  if (!IsEtag(etag)) Distrust(fmt::format("'{}' as the checksum of {}", Printable(etag), name));
  const std::optional<int64_t> size = SizeOf(response);
  if (!size) Distrust("no valid size for " + name);
  const std::string& location = response.redirect.empty() ? response.url : response.redirect;
  return {commit, name, std::string(etag), *size, location == url ? "" : location};
}

HttpResponse Repository::Follow(HttpRequest request, const std::string& subject,
                                const BodySink& sink) {
  request.headers.emplace_back("Accept-Encoding: identity");  // Sizes and ranges count file bytes.
  std::string server = OriginOf(request.url).value_or("");
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpRequest hop = request;
    if (server == origin_ && !settings_.token.empty()) {
      hop.headers.push_back("Authorization: Bearer " + settings_.token);
    }
    HttpResponse response = http_.Send(hop, sink);
    const int status = response.status;
    if (status == 408 || status == 429 || status >= 500) BackOff(response, server);
    if (response.redirect.empty()) return response;
    server = OriginOf(response.redirect).value_or("");
    if (server.empty()) Distrust("a redirect to something other than a web address");
    if (request.method == HttpMethod::kHead && server != origin_) return response;
    request.url = response.redirect;
  }
  Distrust(fmt::format("more than {} redirects for {}", kMaxRedirects, subject));
}

HttpResponse Repository::Ask(HttpRequest request, const std::string& subject,
                             const BodySink& sink) {
  HttpResponse response = Follow(std::move(request), subject, sink);
  if (IsRefusal(response)) Refuse(response, subject);
  return response;
}

void Repository::BackOff(const HttpResponse& response, const std::string& server) const {
  const Duration wait = RequestedWait(response);
  if (wait <= settings_.patience) backoff_.HoldFor(wait);  // A longer one ends the download.
  const bool anonymous = server == origin_ && settings_.token.empty();
  const std::string_view meaning =
      anonymous ? ", its rate limit (which is higher with HF_TOKEN)" : ", its rate limit";
  const auto busy = [&] {
    TransientError failure("{} answered HTTP {}{}", server, response.status,
                           response.status == 429 ? meaning : "");
    failure.retry_after = wait;
    return failure;
  };
  throw busy();
}

void Repository::Refuse(const HttpResponse& response, const std::string& subject) const {
  const int status = response.status;
  const std::string server = OriginOf(response.url).value_or("");
  if (server != origin_ || (status != 401 && status != 403 && status != 404)) {
    throw Error("{} answered HTTP {} for {} of {}. Check that no proxy blocks it, and try again.",
                server, status, subject, model_);
  }
  const std::string_view code = response.Header("x-error-code");
  const std::string_view token_advice =
      settings_.token.empty() ? "set HF_TOKEN to a token that can read it"
                              : "check that your token (HF_TOKEN) is valid and can read it";
  if (code == "GatedRepo") {
    throw InputError("{} is gated. Accept its terms at https://huggingface.co/{} and {}.", model_,
                     model_, token_advice);
  }
  if (code == "RevisionNotFound") {
    throw InputError("{} has no {}. Give one of its branches, tags or commits.", model_, subject);
  }
  if (code == "EntryNotFound") {
    throw InputError("{} has no {}. Choose another revision or model.", model_, subject);
  }
  // The hub does not tell a missing model from a private one, and mirrors leave out the code.
  throw InputError(
      "{} is not a folder here, and {} has no such model or keeps it private (HTTP {} for {}). "
      "Check the name; if the model is private, {}.",
      model_, origin_, status, subject, token_advice);
}

void Repository::Distrust(const std::string& problem) const {
  throw Error("Asked for {}, {} sent {}. Check HF_ENDPOINT and any proxy on the way.", model_,
              origin_, problem);
}

std::string Repository::FileUrl(const std::string& commit, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, model_, commit,
                     EscapeForUrl(name, "/"));
}

}  // namespace ringlet::model::hub
