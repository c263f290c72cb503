#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace ringlet::model::hub {

// Computes the kind of digest that `etag` is: SHA-256 for 64 digits, the Git blob id for 40.
class Checksum {
 public:
  Checksum(std::string_view etag, int64_t file_size);

  void Add(std::string_view bytes);
  std::string Finish();  // In hex. Call once.

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ringlet::model::hub
