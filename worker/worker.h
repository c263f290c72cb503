#pragma once

#include <string>
#include <vector>

#include "core/device.h"
#include "model/shard_cache/shard_cache.h"
#include "proto/contact.h"

namespace ringlet::worker {

struct WorkerOptions {
  proto::Contact coordinator;
  std::string host;   // Where peers reach this worker. Empty: the address toward the coordinator.
  std::string model;  // Empty: as the coordinator says.
  std::vector<std::string> engram_paths;  // The same.
  int threads = 0;                        // 0: as the coordinator says.
  DeviceType device = DeviceType::kAuto;
  int gpu = 0;  // Counted round and round the visible ones.
  int64_t shard_cache_bytes = model::ShardCache::kDefaultLimit;
};

// This user's.
model::ShardCache OwnShardCache(int64_t limit_bytes = model::ShardCache::kDefaultLimit);

// Serves one coordinator, waiting for it whenever it is away, until SIGINT or SIGTERM. Throws
// InputError if the coordinator refuses this worker. Ends the process with status 1 if its work
// cannot be broken off.
void RunWorker(const WorkerOptions& options);

}  // namespace ringlet::worker
