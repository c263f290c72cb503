#include "coordinator/server/security.h"

#include <strings.h>

#include <array>

#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace ringlet::coordinator {
namespace {

auto DigestOf(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

}  // namespace

bool Shows(std::string_view authorization, std::string_view secret) {
  if (secret.empty()) return true;
  const std::string scheme(authorization.substr(0, authorization.find(' ')));
  const size_t start = authorization.find_first_not_of(' ', scheme.size());
  if (strcasecmp(scheme.c_str(), "Bearer") != 0 || start == std::string_view::npos) return false;
  // Digests have one length, so not even that of the secret shows.
  return CRYPTO_memcmp(DigestOf(authorization.substr(start)).data(), DigestOf(secret).data(),
                       SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace ringlet::coordinator
