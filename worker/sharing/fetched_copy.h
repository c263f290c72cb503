#pragma once

#include <functional>
#include <memory>

#include "model/checkpoint/checkpoint.h"
#include "model/shard_cache/shard_cache.h"
#include "model/shard_cache/slice_store.h"
#include "proto/messages.h"
#include "worker/sharing/slice_client.h"

namespace ringlet::worker {

// A checkpoint of which this node has only what one shard reads: from its shard cache, or else
// from a neighbour as it loads. It lasts for one load.
class FetchedCopy {
 public:
  using Progress = std::function<void(double share)>;

  // `neighbour` may be null.
  FetchedCopy(const model::ShardCache& cache, const proto::Assignment& assignment,
              SliceClient* neighbour);

  // Checks the space, and puts the shard's rows of the tables in place. The rest comes as the
  // checkpoint is read. Throws InputError if there is no room.
  model::Checkpoint Open(const Progress& progress);
  // Of the shard's bytes, the share that Open has put in place.
  double table_share() const { return table_share_; }

  // Once the weights have been loaded. The files stay for as long as the entry does.
  model::ShardCache::Entry Finish();

 private:
  std::filesystem::path folder() const { return entry_.folder() / "checkpoint"; }
  // Throws unless the neighbour can complete what is stored.
  SliceClient& Neighbour();
  [[noreturn]] void GiveUpStored(std::string_view why) const;
  model::Checkpoint OpenFolder() const;
  void PlaceAll(const std::vector<model::Slice>& ranges,
                const std::vector<std::unique_ptr<model::CacheFile>>& files,
                const Progress& progress);

  const model::ShardCache& cache_;
  const proto::ModelWork& work_;
  uint64_t digest_;
  Rank rank_;
  SliceClient* neighbour_;
  model::ShardCache::Entry entry_;
  model::ShardCache::Label label_;
  std::shared_ptr<model::SliceStore> store_;
  std::mutex mutex_;
  bool same_skeleton_ = false;
  double table_share_ = 0;
  TimePoint start_ = Clock::now();
};

}  // namespace ringlet::worker
