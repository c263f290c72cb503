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
  std::vector<WorkerId> ring;       // By rank.
  Duration burst{};                 // The longest that a multi-step decode may take.
  Duration step_time{};             // That a step beside streams should take. 0: any.
  std::vector<uint64_t> caches;     // By rank: what tells one allocation of pages from another.
  bool same_caches = false;         // Every rank writes the same to them.
  std::vector<uint64_t> processes;  // By shard: what tells one worker's process from another's.
};

struct RingDown {
  std::string cause;
};

// The ring has been down for so long that requests should stop waiting for it.
struct RingOverdue {
  std::string cause;
};

// The ring has had a shorter context for so long that requests should stop waiting for the old one.
struct ContextOverdue {};

// The scheduler has found that the ranks disagree.
struct RingBroken {
  proto::Epoch epoch = 0;
  std::string cause;
};

}  // namespace ringlet::coordinator
