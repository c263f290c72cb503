#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/messages.h"

// What membership and the scheduler tell each other.
namespace ringlet::coordinator {

// Names one stream from a worker. Later streams have larger ids.
enum class WorkerId : uint64_t {};

struct RingUp {
  proto::Epoch epoch = 0;
  model::EngineConfig engine;
  std::vector<WorkerId> ring;  // By rank.
  Duration burst{};            // The longest that a multi-step decode may take.
};

struct RingDown {
  std::string cause;
};

// The ring has been down for so long that requests should stop waiting for it.
struct RingOverdue {
  std::string cause;
};

// The scheduler has found that the ranks disagree.
struct RingBroken {
  proto::Epoch epoch = 0;
  std::string cause;
};

}  // namespace ringlet::coordinator
