#include "worker/sharing/fetched_copy.h"

#include <future>

#include "core/error.h"
#include "core/log.h"
#include "model/shard_cache/skeleton.h"
#include "proto/shard_digest.h"

namespace ringlet::worker {
namespace {

constexpr int kPlacers = 12;

int64_t BytesOfRanges(const std::vector<model::Slice>& ranges) {
  int64_t bytes = 0;
  for (const model::Slice& range : ranges) bytes += range.bytes();
  return bytes;
}

}  // namespace

FetchedCopy::FetchedCopy(const model::ShardCache& cache, const proto::Assignment& assignment,
                         SliceClient* neighbour)
    : cache_(cache),
      work_(std::get<proto::ModelWork>(assignment.work)),
      digest_(proto::ShardDigest(assignment)),
      rank_(assignment.wiring.self),
      neighbour_(neighbour),
      entry_(cache.Open(digest_)),
      label_{work_.model.name, work_.model.config_digest, work_.plan_memory},
      store_(std::make_shared<model::SliceStore>(
          entry_.folder(), [this](const model::Slice& piece, std::span<std::byte> into) {
            return Neighbour().Fetch(piece, into);
          })) {}

SliceClient& FetchedCopy::Neighbour() {
  if (neighbour_ == nullptr) GiveUpStored("no node in reach has the checkpoint");
  const std::lock_guard lock(mutex_);
  if (!same_skeleton_ &&
      !model::Skeleton::Parse(neighbour_->FetchSkeleton()).WasWrittenTo(folder()))
    GiveUpStored("came from a copy with other names, so it is fetched anew");
  same_skeleton_ = true;
  return *neighbour_;
}

void FetchedCopy::GiveUpStored(std::string_view why) const {
  std::error_code ignored;  // It then no longer counts as whole, in the next roll call.
  std::filesystem::remove(folder() / "config.json", ignored);
  throw Error("The shard in {} is not whole, and {}.", entry_.folder().string(), why);
}

model::Checkpoint FetchedCopy::OpenFolder() const {
  const proto::ModelSource& source = work_.model;
  model::Checkpoint checkpoint(
      folder(), {source.variant, model::Skeleton::TablePathsIn(folder()),
                 work_.engine.speculation.needs_drafter(), source.config_overrides, store_});
  if (checkpoint.config_digest() != source.config_digest)
    throw Error("The config.json in {} is not the coordinator's.", folder().string());
  return checkpoint;
}

model::Checkpoint FetchedCopy::Open(const Progress& progress) {
  const auto measure = [&](const model::Checkpoint& checkpoint) {
    const std::vector<model::Slice> tables = model::TableRangesOf(checkpoint, work_.shard);
    label_.whole_bytes =
        BytesOfRanges(tables) + model::StoredBytesOf(checkpoint.model(), work_.shard);
    return tables;
  };
  if (entry_.whole()) {
    model::Checkpoint checkpoint = OpenFolder();
    measure(checkpoint);
    return checkpoint;
  }
  const auto skeleton =
      model::Skeleton::Parse((neighbour_ != nullptr ? *neighbour_ : Neighbour()).FetchSkeleton());
  if (!skeleton.WasWrittenTo(folder())) {
    store_->Clear();
    std::filesystem::remove_all(folder());
  }
  same_skeleton_ = true;
  skeleton.WriteTo(folder());
  std::vector<std::unique_ptr<model::CacheFile>> files;
  std::vector<model::Slice> headers;
  for (const model::Skeleton::File& file : skeleton.files) {
    headers.push_back(model::Slice::Range(std::ssize(files), 0, file.header_end));
    files.push_back(std::make_unique<model::CacheFile>(skeleton.PathOf(folder(), files.size())));
    files.back()->Resize(file.size);
  }
  PlaceAll(headers, files, [](double) {});

  const std::vector<model::Slice> tables = measure(OpenFolder());
  entry_.Write(label_, /*whole=*/false);
  cache_.MakeRoomFor(digest_);
  LogInfo("Rank {} gets its shard, about {}, from {}.", Index(rank_),
          FormatBytes(label_.whole_bytes), Neighbour().neighbour());
  table_share_ = static_cast<double>(BytesOfRanges(tables)) /
                 static_cast<double>(std::max<int64_t>(label_.whole_bytes, 1));
  PlaceAll(tables, files, [&](double share) { progress(share * table_share_); });
  for (const auto& file : files) file->Sync();
  return OpenFolder();  // Anew, for the stamps that the files have now.
}

void FetchedCopy::PlaceAll(const std::vector<model::Slice>& ranges,
                           const std::vector<std::unique_ptr<model::CacheFile>>& files,
                           const Progress& progress) {
  std::vector<model::Slice> pieces;
  for (const model::Slice& range : ranges)
    std::ranges::copy(range.Cut(), std::back_inserter(pieces));
  std::atomic<size_t> next = 0;
  const auto place = [&] {
    try {
      for (size_t i = next++; i < pieces.size(); i = next++)
        store_->Place(pieces[i], *files[pieces[i].file]);
    } catch (...) {
      next = pieces.size();  // The others stop too.
      throw;
    }
  };
  std::vector<std::future<void>> placers(std::min<size_t>(kPlacers, pieces.size()));
  for (std::future<void>& placer : placers) placer = std::async(std::launch::async, place);
  for (std::future<void>& placer : placers) {
    while (placer.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
      progress(static_cast<double>(std::min(next.load(), pieces.size())) /
               static_cast<double>(pieces.size()));
    }
    placer.get();
  }
}

model::ShardCache::Entry FetchedCopy::Finish() {
  store_->Close();
  entry_.Write(label_, /*whole=*/true);
  if (const int64_t bytes = store_->fetched_bytes(); bytes > 0) {
    const double seconds = SecondsSince(start_);
    LogInfo("Rank {} received {} in {:.1f} s, at {}/s.", Index(rank_), FormatBytes(bytes), seconds,
            FormatBytes(static_cast<int64_t>(static_cast<double>(bytes) / seconds)));
  } else {
    LogInfo("Rank {} had its shard on disk.", Index(rank_));
  }
  return std::move(entry_);
}

}  // namespace ringlet::worker
