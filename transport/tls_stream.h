#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/os/address.h"
#include "core/tls.h"
#include "transport/abort_signal.h"

struct ssl_ctx_st;
struct ssl_st;

namespace ringlet::transport {

// One end of mutual TLS 1.3, which trusts only the holders of a certificate from `authority`.
class TlsMembership {
 public:
  TlsMembership(const std::string& authority, const TlsIdentity& identity);

 private:
  friend class TlsStream;

  std::shared_ptr<ssl_ctx_st> context_;
};

// A connection between two members, for one thread at a time. Every call throws Error if the peer
// is no member, has gone, or moves nothing for `patience`, and if `abort` is raised.
class TlsStream {
 public:
  enum class Role { kCaller, kListener };

  TlsStream(Descriptor socket, Role role, const TlsMembership& membership, const AbortSignal& abort,
            Duration patience);

  void set_patience(Duration patience) { patience_ = patience; }
  void Read(std::span<std::byte> into);
  // It sends both before it returns.
  void Write(std::span<const std::byte> head, std::span<const std::byte> body = {});

 private:
  // After a call of OpenSSL's that returned `result`, and is to be repeated.
  void AwaitRetry(int result);
  void Await(int16_t events);

  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  const AbortSignal& abort_;
  Duration patience_;
};

}  // namespace ringlet::transport
