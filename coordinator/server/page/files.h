#pragma once

#include <string_view>

#include "coordinator/server/http/server.h"

namespace ringlet::coordinator {

// The files of static/, which are built in: index.html at "/", and the others under "/page/". They
// are the same on every server, so they need no key.
bool IsPageFile(std::string_view path);
// `path` is that of such a file.
HttpResponse PageFileResponse(std::string_view path);

}  // namespace ringlet::coordinator
