#pragma once

#include "coordinator/scheduler/request.h"
#include "coordinator/server/http/server.h"

namespace ringlet::coordinator {

inline constexpr std::string_view kMessagesPath = "/v1/messages";

// In Anthropic's shape under kMessagesPath, and in OpenAI's for any other path.
HttpResponse ErrorResponse(std::string_view path, const Rejection& rejection);
// The same for a request that gets no further than its head. It also writes a line to the log.
HttpResponse RefuseRequest(std::string_view path, int status, const std::string& cause);

}  // namespace ringlet::coordinator
