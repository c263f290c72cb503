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

bool IsAmong(std::string_view key, const ApiKeys& keys) {
  // Digests have one length, so not even those of the keys show.
  bool found = keys.empty();
  for (const std::string& each : keys)
    found |= CRYPTO_memcmp(DigestOf(key).data(), DigestOf(each).data(), SHA256_DIGEST_LENGTH) == 0;
  return found;
}

bool Shows(std::string_view authorization, const ApiKeys& keys) {
  if (keys.empty()) return true;
  const std::string scheme(authorization.substr(0, authorization.find(' ')));
  const size_t start = authorization.find_first_not_of(' ', scheme.size());
  if (strcasecmp(scheme.c_str(), "Bearer") != 0 || start == std::string_view::npos) return false;
  return IsAmong(authorization.substr(start), keys);
}

}  // namespace ringlet::coordinator
