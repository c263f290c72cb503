#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/server/memory_budget.h"
#include "core/clock.h"

namespace ringlet::coordinator {

struct FrontendOptions {
  std::optional<int> http_port;          // Unset: gRPC only. 0 lets the system pick.
  std::vector<std::string> model_names;  // What clients call the model. Empty: as it was opened.
  std::string chat_template;             // As ChatFormat takes it.
  Duration drain_timeout{};              // For open requests to finish after SIGTERM.
  int64_t request_memory = kDefaultRequestMemory;
  std::string default_chat_template_kwargs;  // A JSON object, or empty.
  bool log_requests = false;
  bool log_throughput = true;
};

}  // namespace ringlet::coordinator
