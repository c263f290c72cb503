#include "model/hub/checksum.h"

#include <array>

#include <openssl/evp.h>

#include "core/error.h"
#include "model/hub/names.h"

namespace ringlet::model::hub {

Checksum::Checksum(std::string_view etag, int64_t file_size)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  RINGLET_CHECK(IsEtag(etag) && context_ != nullptr);
  const bool is_git_blob = etag.size() == 40;
  if (EVP_DigestInit_ex(context_.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL offers no {} to check downloads with. Check its configuration.",
                is_git_blob ? "SHA-1" : "SHA-256");
  }
  if (is_git_blob) Add(fmt::format("blob {}{}", file_size, '\0'));
}

void Checksum::Add(std::string_view bytes) {
  RINGLET_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Checksum::Finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  RINGLET_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

}  // namespace ringlet::model::hub
