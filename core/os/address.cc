#include "core/os/address.h"

#include <charconv>

#include "core/error.h"

namespace ringlet::inline core {

Address Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  // Without brackets, an IPv6 address would lose its last group to the port.
  const bool stray = host.find_first_of(bracketed ? "/[]" : "/[]:") != std::string_view::npos;
  int port = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), port).ptr;
  if (host.empty() || stray || end != digits.end() || port < 1 || port > 65535) {
    throw InputError("'{}' is not an address. Write HOST:PORT, such as 127.0.0.1:50051.", text);
  }
  return {std::string(host), port};
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace ringlet::inline core
