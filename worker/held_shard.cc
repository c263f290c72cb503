#include "worker/held_shard.h"

#include "core/error.h"
#include "core/log.h"
#include "core/os/host.h"
#include "core/units.h"
#include "proto/shard_digest.h"

namespace ringlet::worker {
namespace {

constexpr int kReportsPerLogLine = 5;
constexpr size_t kStoredShardsToTell = 8;

}  // namespace

proto::Ready HeldShard::Prepare(const proto::CheckFiles& order, const std::stop_token& stop) {
  if (!copy_.IsAtHand(order.model)) return {.lacks_checkpoint = true};
  try {
    copy_.Digest(copy_.Open(order.model, order.with_drafter, stop).files(), stop);
  } catch (const InputError&) {
    if (!loaded_) throw;  // What it has kept may turn out to be all that it needs.
  }
  return {};
}

void HeldShard::MakeRoomFor(const proto::Assignment& assignment) {
  if (const auto kept = Describe(); kept && kept->digest != proto::ShardDigest(assignment))
    Discard();
  if (!cache_ || cache_->engine == std::get<proto::ModelWork>(assignment.work).engine) return;
  cache_.reset();
  const std::lock_guard lock(mutex_);
  cache_bytes_ = description_->cache_pages = 0;
}

void HeldShard::Discard() {
  cache_.reset();
  loaded_.reset();
  telemetry_.SetLoaded(0);
  const std::lock_guard lock(mutex_);
  description_.reset();
}

Stock HeldShard::StockFor(const proto::Assignment& assignment) const {
  if (copy_.IsAtHand(std::get<proto::ModelWork>(assignment.work).model)) return Stock::kCheckpoint;
  return loaded_ || stored_.HasWhole(proto::ShardDigest(assignment)) ? Stock::kOwnShard
                                                                     : Stock::kNothing;
}

model::Checkpoint HeldShard::OpenChecked(const proto::ModelWork& work,
                                         const std::stop_token& stop) {
  model::Checkpoint checkpoint =
      copy_.Open(work.model, work.engine.speculation.needs_drafter(), stop);
  copy_.RequireSame(checkpoint, work.model, stop);
  return checkpoint;
}

bool HeldShard::TablesAreIntact(const proto::ModelWork& work, const std::stop_token& stop) {
  if (!loaded_->entry) return copy_.TablesAreIntact(loaded_->checkpoint, work.model, stop);
  return std::ranges::none_of(loaded_->checkpoint.files(), &model::WeightFile::MayHaveChanged);
}

const ShardWeights& HeldShard::Provide(const proto::Assignment& assignment, const Supply& supply,
                                       const transport::AbortSignal& abort,
                                       const std::stop_token& stop) {
  const auto& work = std::get<proto::ModelWork>(assignment.work);
  MakeRoomFor(assignment);
  if (loaded_ && !TablesAreIntact(work, stop)) Discard();
  if (loaded_) {
    LogInfo("Rank {} has kept its weights.", Index(assignment.wiring.self));
  } else {
    Load(assignment, supply, abort, stop);
  }
  {
    const std::lock_guard lock(mutex_);
    const bool one_memory = !assignment.on_gpu || unified_memory_;
    description_ = {
        proto::ShardDigest(assignment),
        loaded_->storage->allocated_bytes() + (one_memory ? loaded_->weights->host_bytes() : 0),
        assignment.on_gpu, work.plan_memory};
    cache_bytes_ = 0;
  }
  if (!cache_) AllocateCache(assignment);
  const std::lock_guard lock(mutex_);
  description_->cache_pages = work.engine.cache_pages;
  description_->max_num_seqs = work.engine.max_num_seqs;
  description_->max_num_batched_tokens = work.engine.max_num_batched_tokens;
  cache_bytes_ = cache_->storage->allocated_bytes();
  return *loaded_->weights;
}

void HeldShard::AllocateCache(const proto::Assignment& assignment) {
  const auto& work = std::get<proto::ModelWork>(assignment.work);
  auto cache = std::make_unique<Cache>();
  cache->engine = work.engine;
  cache->id = RandomBits() | 1;
  cache->storage = make_storage_(assignment.on_gpu);
  if (assignment.on_gpu && unified_memory_) loaded_->checkpoint.EvictFromPageCache();
  const model::RankSetup rank{loaded_->checkpoint.model(), work.shard, work.engine,
                              cache->storage->layout()};
  cache->pages.emplace(*cache->storage,
                       model::PlanMemory(model::PartsOf(rank), rank.engine, rank.layout));
  cache_ = std::move(cache);
}

void HeldShard::Load(const proto::Assignment& assignment, const Supply& supply,
                     const transport::AbortSignal& abort, const std::stop_token& stop) {
  const auto& work = std::get<proto::ModelWork>(assignment.work);
  const int rank = Index(assignment.wiring.self);
  telemetry_.SetLoaded(0);
  auto report = [&, reports = 0](double share) mutable {
    telemetry_.SetLoaded(share);
    if (++reports % kReportsPerLogLine == 0)
      LogInfo("Rank {} has loaded {:.0f}% of its shard.", rank, 100 * share);
  };
  std::optional<FetchedCopy> fetched;
  std::shared_ptr<void> download;
  if (!supply.own_copy) {
    download = telemetry_.BeginDownload();
    // It answers once it has the checkpoint, which it may have downloaded to this very host.
    if (supply.neighbour != nullptr && !stored_.HasWhole(proto::ShardDigest(assignment)))
      supply.neighbour->FetchSkeleton();
    if (!copy_.IsAtHand(work.model)) fetched.emplace(stored_, assignment, supply.neighbour);
  }
  auto loaded =
      std::make_unique<Loaded>(Loaded{fetched ? fetched->Open(report) : OpenChecked(work, stop)});
  download.reset();
  // The driver's allocations can fail, or freeze the host, while the page cache holds the memory.
  if (assignment.on_gpu && unified_memory_) loaded->checkpoint.EvictFromPageCache();
  loaded->storage = make_storage_(assignment.on_gpu);
  const TimePoint start = Clock::now();
  const std::string size = FormatBytes(
      model::WeightBytesOf(loaded->checkpoint.model(), work.shard, loaded->storage->layout()));
  const double before = fetched ? fetched->table_share() : 0;
  loaded->weights.emplace(*loaded->storage, loaded->checkpoint, work.shard, abort,
                          [&](double share) { report(before + (1 - before) * share); });
  for (const model::WeightFile* file : loaded->checkpoint.files()) {
    if (file->MayHaveChanged())
      throw Error("{} may have changed while it was loaded.", file->input().path().string());
  }
  if (fetched) loaded->entry = fetched->Finish();
  loaded->storage->Synchronize();  // They will be read from another queue.
  telemetry_.SetLoaded(1);
  LogInfo("Rank {} loaded {} in {:.1f} s.", rank, size, SecondsSince(start));
  loaded_ = std::move(loaded);
}

std::optional<proto::KeptShard> HeldShard::Describe() const {
  const std::lock_guard lock(mutex_);
  std::optional<proto::KeptShard> kept = description_;
  if (!kept) return kept;
  // A host has given memory only to the pages that were used.
  kept->bytes += kept->on_gpu ? cache_bytes_
                              : std::clamp<int64_t>(ResidentBytes() - kept->bytes, 0, cache_bytes_);
  return kept;
}

std::vector<proto::StoredShard> HeldShard::DescribeStored() const {
  std::vector<proto::StoredShard> told;
  for (const model::ShardCache::Listing& shard : stored_.List()) {
    if (told.size() == kStoredShardsToTell) break;
    told.push_back({shard.digest, shard.label.config_digest, shard.label.plan_memory, shard.whole});
  }
  return told;
}

}  // namespace ringlet::worker
