#include "transport/tls_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "core/error.h"
#include "core/release_with.h"
#include "core/units.h"

namespace ringlet::transport {
namespace {

// A record has 16 KiB, which is too little for a system call.
constexpr int64_t kTlsBufferBytes = 256 * kKiB;

void RequireOfTls(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot set up a connection between workers.");
}

template <class T, auto Release>
Owned<T, Release> FromPem(const std::string& pem, T* (*parse)(BIO*, T**, pem_password_cb*, void*)) {
  const Owned<BIO, BIO_free_all> bytes(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  Owned<T, Release> parsed(parse(bytes.get(), nullptr, nullptr, nullptr));
  RequireOfTls(parsed != nullptr);
  return parsed;
}

}  // namespace

TlsMembership::TlsMembership(const std::string& authority, const TlsIdentity& identity)
    : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  const auto trusted = FromPem<X509, X509_free>(authority, PEM_read_bio_X509);
  const auto own = FromPem<X509, X509_free>(identity.certificate_chain, PEM_read_bio_X509);
  const auto key = FromPem<EVP_PKEY, EVP_PKEY_free>(identity.private_key, PEM_read_bio_PrivateKey);
  RequireOfTls(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
               SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
               SSL_CTX_set_num_tickets(context, 0) == 1 &&
               X509_STORE_add_cert(SSL_CTX_get_cert_store(context), trusted.get()) == 1 &&
               SSL_CTX_use_certificate(context, own.get()) == 1 &&
               SSL_CTX_use_PrivateKey(context, key.get()) == 1);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, kTlsBufferBytes);
}

TlsStream::TlsStream(Descriptor socket, Role role, const TlsMembership& membership,
                     const AbortSignal& abort, Duration patience)
    : socket_(std::move(socket)),
      ssl_(SSL_new(membership.context_.get()), SSL_free),
      abort_(abort),
      patience_(patience) {
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  Owned<BIO, BIO_free_all> in(BIO_new_socket(socket_.get(), BIO_NOCLOSE));
  Owned<BIO, BIO_free_all> out(BIO_new_socket(socket_.get(), BIO_NOCLOSE));
  Owned<BIO, BIO_free_all> buffer(BIO_new(BIO_f_buffer()));
  RequireOfTls(ssl_ && in && out && buffer &&
               BIO_set_write_buffer_size(buffer.get(), kTlsBufferBytes) == 1);
  SSL_set_bio(ssl_.get(), in.release(), BIO_push(buffer.release(), out.release()));
  role == Role::kCaller ? SSL_set_connect_state(ssl_.get()) : SSL_set_accept_state(ssl_.get());
  ERR_clear_error();
  // The whole handshake has one deadline, so that a stranger cannot drag it out.
  const TimePoint deadline = Clock::now() + patience;
  for (int result = 0; (result = SSL_do_handshake(ssl_.get())) != 1;) {
    patience_ = std::max<Duration>(deadline - Clock::now(), {});
    AwaitRetry(result);
  }
  patience_ = patience;
}

void TlsStream::Read(std::span<std::byte> into) {
  abort_.Check();
  for (size_t count = 0; !into.empty(); into = into.subspan(count)) {
    if (SSL_read_ex(ssl_.get(), into.data(), into.size(), &count) == 1) continue;
    count = 0;
    AwaitRetry(0);
  }
}

void TlsStream::Write(std::span<const std::byte> head, std::span<const std::byte> body) {
  for (const std::span<const std::byte> part : {head, body}) {
    for (size_t count = 0;
         !part.empty() && SSL_write_ex(ssl_.get(), part.data(), part.size(), &count) != 1;)
      AwaitRetry(0);
  }
  for (BIO* out = SSL_get_wbio(ssl_.get()); BIO_flush(out) != 1; Await(POLLOUT)) {
    if (!BIO_should_retry(out)) throw Error("{}", ErrnoText(errno));
  }
}

void TlsStream::AwaitRetry(int result) {
  const int system_error = errno;
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return Await(POLLIN);
  if (error == SSL_ERROR_WANT_WRITE) return Await(POLLOUT);
  const char* reason = error == SSL_ERROR_SSL ? ERR_reason_error_string(ERR_get_error()) : nullptr;
  ERR_clear_error();
  if (reason != nullptr) throw Error("{}", reason);
  throw Error("{}", error == SSL_ERROR_SYSCALL && system_error != 0 ? ErrnoText(system_error)
                                                                    : "the connection was closed");
}

void TlsStream::Await(int16_t events) {
  std::array<pollfd, 2> conditions = {pollfd{}, pollfd{socket_.get(), events, 0}};
  if (!abort_.Sleep(conditions, Clock::now() + patience_)) throw Error("it fell silent");
}

}  // namespace ringlet::transport
