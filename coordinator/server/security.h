#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/server/web_access.h"
#include "core/tls.h"

namespace ringlet::coordinator {

// Any one of them lets a client in. With none, every client is let in.
using ApiKeys = std::vector<std::string>;

// Whom a coordinator lets in.
struct Security {
  ApiKeys api_keys;
  std::string cluster_token;       // Empty: any worker that has none either.
  std::optional<TlsIdentity> tls;  // For clients. Workers' keys come from the token.
  WebAccess web;
  std::vector<std::string> worker_hosts;  // More addresses to listen on, for workers alone.
};

// Whether a key, or an Authorization header, is one of `keys`. They compare in constant time.
bool IsAmong(std::string_view key, const ApiKeys& keys);
bool Shows(std::string_view authorization, const ApiKeys& keys);

inline constexpr const char* kWrongApiKey =
    "The API key is missing or wrong. Send the server's as `Authorization: Bearer KEY`; the "
    "`ringlet` clients take --api-key-file or RINGLET_API_KEY.";

}  // namespace ringlet::coordinator
