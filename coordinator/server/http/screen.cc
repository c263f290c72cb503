#include "coordinator/server/http/screen.h"

#include <algorithm>

#include "coordinator/server/http/errors.h"
#include "coordinator/server/http/json_body.h"
#include "coordinator/server/page/files.h"

namespace ringlet::coordinator {
namespace {

// Whether a client's text can be repeated in a header.
bool IsPrintable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

std::string PreflightHeaders(const HttpRequest::Headers& headers) {
  // Chrome asks for the second before it lets a public page reach a private address.
  std::string lines =
      "Access-Control-Allow-Methods: GET, POST, DELETE\r\n"
      "Access-Control-Allow-Private-Network: true\r\n"
      "Access-Control-Max-Age: 600\r\n";
  // A wildcard would not cover Authorization.
  if (!headers.preflight_headers.empty() && IsPrintable(headers.preflight_headers))
    lines += fmt::format("Access-Control-Allow-Headers: {}\r\n", headers.preflight_headers);
  return lines;
}

bool NeedsKey(const HttpRequest& request) {
  return request.path != "/health" && !(request.method == "GET" && IsPageFile(request.path));
}

}  // namespace

bool ShowsKey(const Security& security, const HttpRequest& request) {
  return Shows(request.headers.authorization, security.api_keys) ||
         IsAmong(request.headers.api_key, security.api_keys);
}

Screening Screen(const Security& security, const HttpRequest& request) {
  const HttpRequest::Headers& headers = request.headers;
  const std::string& origin = headers.origin;
  const bool from_page = !origin.empty();
  const bool welcome = from_page && IsPrintable(origin) && security.web.AllowsOrigin(origin);
  const bool preflight =
      from_page && request.method == "OPTIONS" && !headers.preflight_method.empty();
  // No page can know the key, so with one these checks would only stand in a proxy's way.
  const bool keyless = security.api_keys.empty();

  Screening screening;
  // Anthropic's clients read the second.
  screening.headers = fmt::format("X-Request-Id: {0}\r\nRequest-Id: {0}\r\n", request.id);
  if (!security.web.origins.empty()) screening.headers += "Vary: Origin\r\n";
  if (welcome) {
    screening.headers += fmt::format(
        "Access-Control-Allow-Origin: {}\r\nAccess-Control-Expose-Headers: Retry-After, "
        "X-Request-Id\r\n",
        origin);
  }
  if (keyless && !headers.host.empty() && !security.web.AllowsHost(headers.host)) {
    screening.answer = RefuseRequest(
        request.path, 403,
        fmt::format("This server has no API key, so it does not answer to the host name {}. "
                    "Serve with --allowed-hosts, or with a key.",
                    Dump(headers.host.substr(0, 200))));
  } else if (from_page && !welcome &&
             (preflight || (keyless && !IsSameOrigin(origin, headers.host)))) {
    screening.answer = RefuseRequest(
        request.path, 403,
        fmt::format("Pages from {} may not use this server. Serve with --allowed-origins.",
                    Dump(origin.substr(0, 200))));
  } else if (preflight) {  // Browsers send these without the key.
    screening.headers += PreflightHeaders(headers);
    screening.answer = HttpResponse{200, "", "text/plain"};
  } else if (NeedsKey(request) && !ShowsKey(security, request)) {
    screening.answer = RefuseRequest(request.path, 401, kWrongApiKey);
  }
  return screening;
}

}  // namespace ringlet::coordinator
