#pragma once

#include "coordinator/server/http/json_body.h"

namespace ringlet::coordinator {

class Frontend;

// The answer to GET /status, which docs/monitoring.md describes. Unlike the Status RPC, it goes on
// describing a ring that has broken, so that the page can show where.
Json DescribeCluster(const Frontend& frontend);

}  // namespace ringlet::coordinator
