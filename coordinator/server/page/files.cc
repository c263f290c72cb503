#include "coordinator/server/page/files.h"

#include <algorithm>
#include <array>

namespace ringlet::coordinator {
namespace {

struct PageFile {
  std::string_view path;
  const char* content_type;
  std::string_view bytes;
};

constexpr auto kPageFiles = std::to_array<PageFile>({
#include "page_files.inc"
});

// The page loads only its own files, and speaks only to this server. With no Trusted Types policy
// allowed, a browser refuses to parse any string as HTML.
constexpr std::string_view kPageHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "X-Frame-Options: DENY\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Referrer-Policy: same-origin\r\n"
    "Cache-Control: no-cache\r\n";

}  // namespace

bool IsPageFile(std::string_view path) {
  return std::ranges::count(kPageFiles, path, &PageFile::path) > 0;
}

HttpResponse PageFileResponse(std::string_view path) {
  const PageFile& file = *std::ranges::find(kPageFiles, path, &PageFile::path);
  return {
      .body = std::string(file.bytes), .content_type = file.content_type, .headers = kPageHeaders};
}

}  // namespace ringlet::coordinator
