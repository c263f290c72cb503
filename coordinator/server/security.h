#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tls.h"

namespace ringlet::coordinator {

// Whom a coordinator lets in. An empty secret lets in everyone.
struct Security {
  std::string api_key;
  std::string cluster_token;
  std::optional<TlsIdentity> tls;
  // With TLS, gRPC also listens without it on loopback, for workers that this process starts: the
  // certificate need not name an address that they can dial.
  bool local_workers = false;
};

// Whether an Authorization header has the secret. It compares in constant time.
bool Shows(std::string_view authorization, std::string_view secret);

inline constexpr const char* kWrongApiKey =
    "The API key is missing or wrong. Send the server's as `Authorization: Bearer KEY`; the "
    "`ringlet` clients take --api-key-file or RINGLET_API_KEY.";
inline constexpr const char* kWrongClusterToken =
    "The cluster token is missing or wrong. Give the coordinator's with --cluster-token-file or "
    "RINGLET_CLUSTER_TOKEN.";

}  // namespace ringlet::coordinator
