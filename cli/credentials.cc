#include "cli/credentials.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>

#include <openssl/pem.h>

#include "core/error.h"
#include "core/log.h"
#include "core/os/host.h"
#include "core/os/socket.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

// It travels in a header.
constexpr size_t kMaxSecretBytes = 4096;
// A shorter token is within reach of guessing unless it is random, and people type short ones.
constexpr size_t kShortTokenBytes = 16;

// Editors add a byte-order mark and a line's end.
std::string Trimmed(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

std::string CheckedSecret(std::string secret, const std::string& origin) {
  secret = Trimmed(std::move(secret));
  const auto printable = [](char c) { return c > ' ' && c <= '~'; };
  if (secret.empty() || secret.size() > kMaxSecretBytes ||
      !std::ranges::all_of(secret, printable)) {
    throw InputError(
        "{} must hold one word of 1 to {} printable ASCII characters. `openssl rand -hex 32` makes "
        "one.",
        origin, kMaxSecretBytes);
  }
  return secret;
}

std::vector<std::string> ReadAll(const SecretArguments& arguments) {
  std::vector<std::string> secrets;
  secrets.reserve(arguments.texts.size());
  for (const std::string& text : arguments.texts)
    secrets.push_back(CheckedSecret(text, arguments.flag));
  if (!secrets.empty()) return secrets;
  if (arguments.file) return {CheckedSecret(ReadFile(*arguments.file, kMiB), *arguments.file)};
  for (const char* variable : {arguments.variable, arguments.other_variable}) {
    const char* inherited = variable != nullptr ? std::getenv(variable) : nullptr;
    if (inherited != nullptr && *inherited != '\0') return {CheckedSecret(inherited, variable)};
  }
  return {};
}

// Empty if none is given.
std::string Read(const SecretArguments& arguments) {
  const std::vector<std::string> secrets = ReadAll(arguments);
  return secrets.empty() ? "" : secrets.front();
}

template <class T>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& pem,
                                          T* (*parse)(BIO*, T**, pem_password_cb*, void*),
                                          void (*release)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> bytes(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  return {parse(bytes.get(), nullptr, no_password, nullptr), release};
}

auto ParseCertificate(const std::string& pem, const std::string& file) {
  auto certificate = ParsePem(pem, PEM_read_bio_X509, X509_free);
  if (!certificate)
    throw InputError("{} holds no certificate in PEM. Convert it with `openssl x509`.", file);
  return certificate;
}

std::optional<TlsIdentity> ReadIdentity(const CredentialArguments& arguments) {
  if (!arguments.certificate_file) return std::nullopt;
  const std::string& certificate_file = *arguments.certificate_file;
  const std::string key_file = arguments.key_file.value_or(certificate_file);
  TlsIdentity identity{ReadFile(certificate_file, kMiB), ReadFile(key_file, kMiB)};
  const auto certificate = ParseCertificate(identity.certificate_chain, certificate_file);
  const auto key = ParsePem(identity.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key)
    throw InputError(
        "{} holds no private key in PEM without a password. Give one with --ssl-keyfile.",
        key_file);
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    throw InputError("The key in {} is not that of the first certificate in {}. Give a pair.",
                     key_file, certificate_file);
  }
  return identity;
}

coordinator::WebAccess WebAccessFor(const CredentialArguments& arguments, const std::string& host) {
  // A name may stand for any address.
  coordinator::WebAccess web{arguments.allowed_origins, arguments.allowed_hosts,
                             !IsLoopback(BoundAddress(ListenTcp({host, 0})).host)};
  for (std::string name : {host, HostName()}) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    web.hosts.push_back(std::move(name));
  }
  return web;
}

}  // namespace

std::string NewClusterToken() { return fmt::format("{:016x}{:016x}", RandomBits(), RandomBits()); }

coordinator::Security SecurityFor(const CredentialArguments& arguments, const Exposure& exposure) {
  coordinator::Security security{ReadAll(arguments.api_key), Read(arguments.cluster_token),
                                 ReadIdentity(arguments), WebAccessFor(arguments, exposure.host)};
  if (!security.web.on_network) return security;
  if (security.cluster_token.empty()) {
    if (!exposure.local_workers) {
      throw InputError(
          "On {}, anyone who can reach this machine could join as a worker and read the prompts. "
          "Give the coordinator and every worker the same --cluster-token-file or "
          "RINGLET_CLUSTER_TOKEN; `openssl rand -hex 32` makes a token.",
          exposure.host);
    }
    security.cluster_token = NewClusterToken();
  }
  if (security.cluster_token.size() < kShortTokenBytes) {
    LogWarning(
        "The cluster token is short, and anyone who can reach {} can test guesses at it offline. "
        "`openssl rand -hex 32` makes a safe one.",
        exposure.host);
  }
  if (exposure.serves_clients && security.api_keys.empty()) {
    if (!arguments.allow_unauthenticated) {
      throw InputError(
          "On {}, anyone who can reach this machine could use the model. Give --api-key-file or "
          "RINGLET_API_KEY, or else --allow-unauthenticated.",
          exposure.host);
    }
    LogWarning("There is no API key, so anyone who can reach {} can use the model.", exposure.host);
  }
  return security;
}

std::string ApiKeyOf(const CredentialArguments& arguments) { return Read(arguments.api_key); }

proto::Contact ClientContact(const Address& address, const CredentialArguments& arguments) {
  proto::Contact contact{address, Read(arguments.api_key)};
  if (const std::optional<std::string>& file = arguments.trusted_file) {
    contact.trusted_certificates = ReadFile(*file, 4 * kMiB);
    ParseCertificate(contact.trusted_certificates, *file);
  }
  return contact;
}

proto::Contact WorkerContact(const Address& address, const CredentialArguments& arguments) {
  if (arguments.trusted_file)
    LogInfo("--ssl-ca-certs is not used: a worker checks its coordinator by the cluster token.");
  return {address, Read(arguments.cluster_token)};
}

}  // namespace ringlet::cli
