#pragma once

#include "coordinator/server/http/server.h"

namespace ringlet::coordinator {

class Frontend;

// The routes of docs/api.md.
HttpServer::Handler MakeRoutes(Frontend& frontend, std::string api_key);

}  // namespace ringlet::coordinator
