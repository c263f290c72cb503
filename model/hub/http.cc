#include "model/hub/http.h"

#include <array>
#include <cctype>
#include <exception>

#include <curl/curl.h>

#include "core/error.h"
#include "core/units.h"
#include "model/hub/http_fields.h"
#include "model/hub/names.h"

namespace ringlet::model::hub {
namespace {

constexpr int64_t kMaxIgnoredBytes = kMiB;

template <auto Release>
struct ReleaseWith {
  void operator()(auto* handle) const noexcept { Release(handle); }
};
using HeaderList = std::unique_ptr<curl_slist, ReleaseWith<curl_slist_free_all>>;

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// One request in flight, as libcurl's callbacks see it.
struct Transfer {
  CURL* handle;
  const BodySink& sink;
  const std::stop_token& stop;
  Duration stall_timeout;

  HttpResponse response;
  std::exception_ptr sink_failure;  // Held here because it may not unwind through libcurl.
  Clock::time_point last_heard;
  int64_t ignored_bytes = 0;
  bool connected = false;
  bool stalled = false;
};

int OnConnected(void* context, char*, char*, int, int) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.connected = true;
  transfer.last_heard = Clock::now();
  return CURL_PREREQFUNC_OK;
}

size_t OnHeader(char* data, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {
    long status = 0;
    curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &status);
    transfer.response = {.status = static_cast<int>(status)};
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    transfer.response.headers[ToLower(line.substr(0, colon))] = TrimSpace(line.substr(colon + 1));
  }
  return size;
}

size_t OnBody(char* data, size_t, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.response.status / 100 != 2) {
    transfer.ignored_bytes += static_cast<int64_t>(size);
    return transfer.ignored_bytes > kMaxIgnoredBytes ? CURL_WRITEFUNC_ERROR : size;
  }
  try {
    transfer.sink(transfer.response, {data, size});
  } catch (...) {
    transfer.sink_failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
  transfer.last_heard = Clock::now();  // After the sink: a slow disk is not a stalled server.
  return size;
}

// Runs at least once a second. Not zero ends the transfer.
int OnTick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.stalled =
      transfer.connected && Clock::now() - transfer.last_heard > transfer.stall_timeout;
  return transfer.stalled || transfer.stop.stop_requested() ? 1 : 0;
}

CURL* NewHandle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) throw Error("Cannot start libcurl. Check its installation.");
  return handle;
}

HeaderList MakeHeaderList(const std::vector<std::string>& headers) {
  HeaderList list;
  for (const std::string& header : headers) {
    list.reset(curl_slist_append(list.release(), header.c_str()));
    RINGLET_CHECK(list != nullptr);
  }
  return list;
}

void ApplySettings(CURL* handle, const Settings& settings) {
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "ringlet");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, static_cast<long>(512 * kKiB));
  curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS,
                   static_cast<long>(settings.connect_timeout.count()));
  // Without this, libcurl waits past the deadline for a name server that does not answer.
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
  if (!settings.ca_bundle.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, settings.ca_bundle.c_str());
  }
}

void Attach(CURL* handle, Transfer& transfer) {
  curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, OnConnected);
  curl_easy_setopt(handle, CURLOPT_PREREQDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, OnTick);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
}

}  // namespace

std::string_view HttpResponse::Header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HttpClient::HttpClient(const Settings& settings, Backoff& backoff, std::stop_token stop)
    : settings_(settings),
      backoff_(backoff),
      stop_(std::move(stop)),
      handle_(NewHandle(), curl_easy_cleanup) {}

HttpResponse HttpClient::Send(const HttpRequest& request, const BodySink& sink) {
  backoff_.WaitWhileHeld(stop_);
  ThrowIfStopped(stop_);
  CURL* handle = handle_.get();
  Transfer transfer{handle, sink, stop_, settings_.stall_timeout};
  const HeaderList headers = MakeHeaderList(request.headers);
  std::array<char, CURL_ERROR_SIZE> detail = {};
  // Takes the pointers to the locals above out of the handle, which keeps its connections.
  const std::unique_ptr<CURL, ReleaseWith<curl_easy_reset>> reset_on_return(handle);
  ApplySettings(handle, settings_);
  Attach(handle, transfer);
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.method == HttpMethod::kHead ? 1L : 0L);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());

  const CURLcode result = curl_easy_perform(handle);
  if (transfer.response.status != 0) backoff_.NoteAnswer();
  if (transfer.sink_failure) std::rethrow_exception(transfer.sink_failure);
  ThrowIfStopped(stop_);
  if (result == CURLE_OK || transfer.ignored_bytes > kMaxIgnoredBytes) {
    const char* redirect = nullptr;
    curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;
    transfer.response.url = request.url;
    return std::move(transfer.response);
  }

  const std::string server = OriginOf(request.url).value_or("the server");
  const std::string cause =
      Printable(detail[0] != '\0' ? detail.data() : curl_easy_strerror(result));
  if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
    throw Error(
        "Cannot verify the certificate of {} ({}). Set CURL_CA_BUNDLE to a file of the "
        "certificates that your network needs.",
        server, cause);
  }
  if (transfer.stalled) {
    throw TransientError("{} sent nothing for {:g} s (HF_HUB_DOWNLOAD_TIMEOUT)", server,
                         std::chrono::duration<double>(settings_.stall_timeout).count());
  }
  if (transfer.connected || backoff_.answered()) {
    throw TransientError("the connection to {} failed ({})", server, cause);
  }
  throw Error(
      "Cannot reach {} ({}); this machine may be offline. Check the network, HF_ENDPOINT and "
      "https_proxy, or give the path of a folder that holds the model.",
      server, cause);
}

std::optional<std::string> OriginOf(const std::string& url) {
  const std::unique_ptr<CURLU, ReleaseWith<curl_url_cleanup>> parsed(curl_url());
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, ReleaseWith<curl_free>> owner(text);
    return ToLower(text == nullptr ? "" : text);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

std::string EscapeForUrl(std::string_view text, std::string_view keep) {
  constexpr std::string_view kUnreserved =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string escaped;
  for (const char c : text) {
    const bool plain =
        kUnreserved.find(c) != std::string_view::npos || keep.find(c) != std::string_view::npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

}  // namespace ringlet::model::hub
