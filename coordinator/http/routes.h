#pragma once

#include "coordinator/http/server.h"

namespace ringlet {

class Front;

// The routes of docs/api.md.
HttpServer::Handler MakeRoutes(Front& front, std::string api_key);

}  // namespace ringlet
