#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <array>
#include <cerrno>
#include <optional>
#include <string>

#include "core/error.h"
#include "core/os/file.h"

namespace ringlet::transport {

// The bytes that a non-blocking send or receive moved, given its result. Sets `failure` if the
// connection has ended.
inline int64_t BytesMoved(ssize_t result, std::optional<std::string>& failure) {
  if (result > 0) return result;
  if (result == 0) {
    failure = "it closed the connection";
  } else if (errno != EAGAIN && errno != EINTR) {
    failure = ErrnoText(errno);
  }
  return 0;
}

// For a connection that carries no data: drops what has arrived, and notices if it has ended.
inline void WatchConnection(const Descriptor& socket, std::optional<std::string>& failure) {
  std::array<char, 64> ignored;
  BytesMoved(recv(socket.get(), ignored.data(), ignored.size(), MSG_DONTWAIT), failure);
}

}  // namespace ringlet::transport
