#pragma once

#include "coordinator/server/http/server.h"
#include "coordinator/server/security.h"

namespace ringlet::coordinator {

// Whether the request has a key, in either header, or there is none.
bool ShowsKey(const Security& security, const HttpRequest& request);

// Who gets past the head of a request: the API key, foreign hosts and origins, and CORS.
Screening Screen(const Security& security, const HttpRequest& request);

}  // namespace ringlet::coordinator
