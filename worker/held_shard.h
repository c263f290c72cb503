#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "proto/messages.h"
#include "worker/engine/page_memory.h"
#include "worker/engine/shard_weights.h"
#include "worker/local_copy.h"
#include "worker/sharing/fetched_copy.h"
#include "worker/sharing/roll_call.h"
#include "worker/telemetry.h"

namespace ringlet::worker {

// A worker's weights and the pages of its KV cache, which outlive its epochs and its coordinator.
// They lie in back ends of their own that run nothing, so all else on the device can go with the
// epoch. One thread uses it, but any may call the two Describes.
class HeldShard {
 public:
  using StorageMaker = std::function<std::unique_ptr<kernels::Backend>(bool on_gpu)>;

  // With `unified_memory`, the GPU draws on the memory that holds the page cache.
  HeldShard(StorageMaker make_storage, ModelOverride local, Telemetry& telemetry,
            bool unified_memory = false, model::ShardCache stored = model::ShardCache())
      : make_storage_(std::move(make_storage)),
        copy_(std::move(local), telemetry),
        telemetry_(telemetry),
        unified_memory_(unified_memory),
        stored_(std::move(stored)) {}

  // Does early what Provide would do before it loads. Throws InputError for a bad checkpoint.
  proto::Ready Prepare(const proto::CheckFiles& order, const std::stop_token& stop);

  // Frees the weights and the pages, unless they are the ones that the assignment needs.
  void MakeRoomFor(const proto::Assignment& assignment);
  void Discard();

  // After MakeRoomFor.
  Stock StockFor(const proto::Assignment& assignment) const;
  // Its own copy, to pass on to others. Any thread may call it. Throws as Provide does.
  model::Checkpoint OpenChecked(const proto::ModelWork& work, const std::stop_token& stop);

  // Where the weights are to come from.
  struct Supply {
    bool own_copy = true;
    SliceClient* neighbour = nullptr;  // Otherwise for what the shard cache lacks. May be null.
  };

  // Loads the weights of a model's assignment unless they are here already. Throws InputError if
  // the checkpoint is not the coordinator's.
  const ShardWeights& Provide(const proto::Assignment& assignment, const Supply& supply,
                              const transport::AbortSignal& abort, const std::stop_token& stop);

  // After Provide.
  const PageMemory& pages() const { return *cache_->pages; }
  uint64_t cache_id() const { return cache_->id; }

  std::optional<proto::KeptShard> Describe() const;
  std::vector<proto::StoredShard> DescribeStored() const;

 private:
  struct Loaded {
    model::Checkpoint checkpoint;
    std::unique_ptr<kernels::Backend> storage;
    std::optional<ShardWeights> weights;
    std::optional<model::ShardCache::Entry> entry;  // If the checkpoint lies there.
  };

  struct Cache {
    model::EngineConfig engine;
    uint64_t id = 0;
    std::unique_ptr<kernels::Backend> storage;
    std::optional<PageMemory> pages;
  };

  void AllocateCache(const proto::Assignment& assignment);
  bool TablesAreIntact(const proto::ModelWork& work, const std::stop_token& stop);
  void Load(const proto::Assignment& assignment, const Supply& supply,
            const transport::AbortSignal& abort, const std::stop_token& stop);

  StorageMaker make_storage_;
  LocalCopy copy_;
  Telemetry& telemetry_;
  bool unified_memory_;
  model::ShardCache stored_;
  std::unique_ptr<Loaded> loaded_;
  std::unique_ptr<Cache> cache_;
  mutable std::mutex mutex_;
  std::optional<proto::KeptShard> description_;  // Its bytes are the weights' alone.
  int64_t cache_bytes_ = 0;
};

}  // namespace ringlet::worker
