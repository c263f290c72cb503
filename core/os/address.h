#pragma once

#include <string>
#include <string_view>

namespace ringlet::inline core {

struct Address {
  std::string host;  // A name, or an IPv4 or IPv6 address.
  int port = 0;

  // Reads "host:port" or "[::1]:port". Throws InputError.
  static Address Parse(std::string_view text);
  std::string ToString() const;
};

inline bool IsLoopback(std::string_view host) { return host.starts_with("127.") || host == "::1"; }

}  // namespace ringlet::inline core
