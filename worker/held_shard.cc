#include "worker/held_shard.h"

#include "core/error.h"
#include "core/log.h"
#include "core/units.h"
#include "model/hub/hub.h"
#include "proto/shard_digest.h"

namespace ringlet::worker {
namespace {

constexpr int kReportsPerLogLine = 5;

model::Checkpoint OpenCheckpoint(const proto::ModelWork& work, const ModelOverride& local,
                                 Telemetry& telemetry, const std::stop_token& stop) {
  const proto::ModelSource& source = work.model;
  model::ModelRequest request{.name = local.name.empty() ? source.name : local.name};
  if (!source.revision.empty()) request.revision = source.revision;
  std::filesystem::path folder;
  try {
    std::error_code unreadable;
    telemetry.SetDownloading(!std::filesystem::exists(request.name, unreadable));
    const auto end = [](Telemetry* downloaded) { downloaded->SetDownloading(false); };
    const std::unique_ptr<Telemetry, decltype(end)> download(&telemetry, end);
    folder = model::ResolveModel(request, stop).folder;
  } catch (const InputError& error) {
    throw InputError("{} If this node keeps the model elsewhere, give its worker --model.",
                     error.what());
  }
  model::Checkpoint checkpoint(
      folder,
      {source.variant, local.engram_paths.empty() ? source.engram_paths : local.engram_paths,
       work.engine.speculation.needs_drafter()});
  if (checkpoint.fingerprint() != source.fingerprint) {
    throw InputError(
        "The checkpoint in {} differs from the coordinator's in its config or its weights. "
        "Put the same files on every node.",
        folder.string());
  }
  return checkpoint;
}

}  // namespace

void HeldShard::MakeRoomFor(const proto::Assignment& assignment) {
  if (const auto kept = Describe(); kept && kept->digest != proto::ShardDigest(assignment))
    Discard();
}

void HeldShard::Discard() {
  loaded_.reset();
  telemetry_.SetLoaded(0);
  const std::lock_guard lock(mutex_);
  description_.reset();
}

const ShardWeights& HeldShard::Provide(const proto::Assignment& assignment,
                                       const transport::AbortSignal& abort,
                                       const std::stop_token& stop) {
  MakeRoomFor(assignment);
  if (loaded_) {
    LogInfo("Rank {} has kept its weights.", Index(assignment.wiring.self));
  } else {
    Load(assignment, abort, stop);
  }
  const std::lock_guard lock(mutex_);
  description_ = {proto::ShardDigest(assignment), loaded_->storage->allocated_bytes(),
                  assignment.on_gpu, std::get<proto::ModelWork>(assignment.work).plan_memory};
  return *loaded_->weights;
}

void HeldShard::Load(const proto::Assignment& assignment, const transport::AbortSignal& abort,
                     const std::stop_token& stop) {
  const auto& work = std::get<proto::ModelWork>(assignment.work);
  auto loaded = std::make_unique<Loaded>(Loaded{OpenCheckpoint(work, local_, telemetry_, stop)});
  // The driver's allocations can fail, or freeze the host, while the page cache holds the memory.
  if (assignment.on_gpu && unified_memory_) loaded->checkpoint.EvictFromPageCache();
  loaded->storage = make_storage_(assignment.on_gpu);
  const TimePoint start = Clock::now();
  const int rank = Index(assignment.wiring.self);
  const std::string size = FormatBytes(
      model::WeightBytesOf(loaded->checkpoint.model(), work.shard, loaded->storage->layout()));
  telemetry_.SetLoaded(0);
  loaded->weights.emplace(*loaded->storage, loaded->checkpoint, work.shard, abort,
                          [&, reports = 0](double share) mutable {
                            telemetry_.SetLoaded(share);
                            if (++reports % kReportsPerLogLine == 0)
                              LogInfo("Rank {} has loaded {:.0f}% of {}.", rank, 100 * share, size);
                          });
  loaded->storage->Synchronize();  // They will be read from another queue.
  telemetry_.SetLoaded(1);
  LogInfo("Rank {} loaded {} in {:.1f} s.", rank, size, SecondsSince(start));
  loaded_ = std::move(loaded);
}

std::optional<proto::KeptShard> HeldShard::Describe() const {
  const std::lock_guard lock(mutex_);
  return description_;
}

}  // namespace ringlet::worker
