#include "model/shard_cache/shard_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/hash.h"
#include "core/json_file.h"
#include "core/log.h"
#include "model/shard_cache/cache_file.h"

namespace ringlet::model {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLabelFile = "shard.json";
// For the estimate's error, and so that the rest of the system can still write.
constexpr double kDiskMargin = 0.03;

struct Usage {
  int64_t disk_bytes = 0;
  uint64_t seal = 1;
};

Usage UsageOf(const fs::path& folder) {
  Usage usage;
  std::error_code gone;
  for (fs::recursive_directory_iterator at(folder, gone), end; !gone && at != end;
       at.increment(gone)) {
    struct stat status = {};
    if (at->path().filename() == kLabelFile || lstat(at->path().c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode))
      continue;
    usage.disk_bytes += status.st_blocks * 512;
    usage.seal += Mix(
        Mix(Mix(MixText(0, at->path().filename().string()), status.st_size), status.st_mtim.tv_sec),
        status.st_mtim.tv_nsec);
  }
  return usage;
}

std::optional<ShardCache::Label> ReadLabel(const fs::path& folder) try {
  const nlohmann::json json = WithIntegers(ReadJsonObject(folder / kLabelFile));
  ShardCache::Label label{json.at("model"), json.at("config_digest"), json.at("plan_memory"),
                          json.at("whole_bytes"), json.at("seal")};
  const auto plausible = [](int64_t bytes) { return bytes >= 0 && bytes < int64_t{1} << 50; };
  if (json.at("format") != ShardCache::kFormat || !plausible(label.whole_bytes) ||
      !std::ranges::all_of(label.plan_memory, plausible))
    return std::nullopt;
  return label;
} catch (const std::exception&) {
  return std::nullopt;
}

// Empty if another process holds a lock that conflicts.
Descriptor LockFolder(const fs::path& folder, int kind) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return lock && flock(lock.get(), kind) == 0 ? std::move(lock) : Descriptor();
}

int64_t StillToCome(const ShardCache::Listing& shard) {
  return shard.whole ? 0 : std::max<int64_t>(shard.label.whole_bytes - shard.disk_bytes, 0);
}

}  // namespace

void ShardCache::Entry::Write(Label label, bool whole) {
  const nlohmann::json json = {{"format", kFormat},
                               {"model", std::move(label.model)},
                               {"config_digest", label.config_digest},
                               {"plan_memory", label.plan_memory},
                               {"whole_bytes", label.whole_bytes},
                               {"seal", whole ? UsageOf(folder_).seal : 0}};
  try {
    WriteFile(folder_ / kLabelFile,
              json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  } catch (const Error& error) {
    throw InputError("{} {}", error.what(), kShardCacheRemedy);
  }
  whole_ = whole;
}

fs::path ShardCache::FolderOf(uint64_t digest) const {
  return root_ / fmt::format("{:016x}", digest);
}

std::vector<ShardCache::Listing> ShardCache::List() const {
  std::vector<Listing> all;
  std::error_code absent;
  for (fs::directory_iterator at(root_, absent), end; !absent && at != end; at.increment(absent)) {
    const fs::path& folder = at->path();
    const std::string name = folder.filename();
    Listing shard;
    std::from_chars(name.data(), name.data() + name.size(), shard.digest, 16);
    if (folder != FolderOf(shard.digest)) continue;
    const Usage usage = UsageOf(folder);
    std::error_code gone;
    shard.label = ReadLabel(folder).value_or(Label());
    shard.disk_bytes = usage.disk_bytes;
    shard.used = fs::last_write_time(folder, gone);
    shard.whole = shard.label.seal == usage.seal;
    shard.in_use = !LockFolder(folder, LOCK_EX | LOCK_NB);
    if (!gone) all.push_back(std::move(shard));
  }
  std::ranges::sort(all, std::greater(), &Listing::used);
  return all;
}

bool ShardCache::HasWhole(uint64_t digest) const {
  const std::optional<Label> label = root_.empty() ? std::nullopt : ReadLabel(FolderOf(digest));
  return label && label->seal == UsageOf(FolderOf(digest)).seal;
}

bool ShardCache::Remove(uint64_t digest) const {
  const Descriptor lock = LockFolder(FolderOf(digest), LOCK_EX | LOCK_NB);
  if (!lock) return false;
  std::error_code error;
  fs::remove_all(FolderOf(digest), error);
  if (error) throw Error("Cannot delete {}: {}.", FolderOf(digest).string(), error.message());
  return true;
}

ShardCache::Entry ShardCache::Open(uint64_t digest) const {
  if (root_.empty()) {
    throw InputError(
        "This user has no home folder in which to keep a shard. Set XDG_CACHE_HOME to a folder.");
  }
  Entry entry;
  entry.folder_ = FolderOf(digest);
  std::error_code error;
  fs::create_directories(entry.folder_, error);
  if (!error) fs::permissions(entry.folder_, fs::perms::owner_all, error);
  if (error) {
    throw InputError("Cannot make {}: {}. {}", entry.folder_.string(), error.message(),
                     kShardCacheRemedy);
  }
  // An exclusive lock lasts only for a look, or a deletion.
  entry.lock_ = LockFolder(entry.folder_, LOCK_SH);
  if (!entry.lock_ || !Present(entry.folder_))
    throw Error("{} was deleted as it was opened.", entry.folder_.string());
  entry.whole_ = HasWhole(digest);
  return entry;
}

void ShardCache::MakeRoomFor(uint64_t digest) const {
  const std::vector<Listing> all = List();
  int64_t own = 0, total = 0, to_come = 0, evictable = 0;
  for (const Listing& shard : all) {
    const int64_t more = shard.in_use ? StillToCome(shard) : 0;
    if (shard.digest == digest) own = shard.disk_bytes + more;
    if (!shard.in_use) evictable += shard.disk_bytes;
    total += shard.disk_bytes + more;
    to_come += more;
  }
  std::error_code unknown;
  const auto available = static_cast<int64_t>(fs::space(root_, unknown).available);
  const auto needed = static_cast<int64_t>(static_cast<double>(to_come) * (1 + kDiskMargin));
  const int64_t over_limit = total - limit_bytes_;
  const int64_t over_disk = unknown ? 0 : needed - available;
  if (over_limit > evictable) {
    throw InputError(
        "This node's shard takes {}, and those in use {} in all, but --shard-cache-size is {}. "
        "Raise it.",
        FormatBytes(own), FormatBytes(total - evictable), FormatBytes(limit_bytes_));
  }
  if (over_disk > evictable) {
    throw InputError("This node's shard needs {} more in {}, which has {} free. {}",
                     FormatBytes(needed), root_.string(), FormatBytes(available),
                     kShardCacheRemedy);
  }
  int64_t excess = std::max(over_limit, over_disk);
  for (const Listing& shard : std::views::reverse(all)) {
    if (excess <= 0 || shard.in_use || !Remove(shard.digest)) continue;
    LogInfo("Made room by deleting a stored shard of {}, {}.", shard.label.model,
            FormatBytes(shard.disk_bytes));
    excess -= shard.disk_bytes;
  }
}

}  // namespace ringlet::model
