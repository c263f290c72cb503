#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/os/file.h"
#include "core/units.h"

namespace ringlet::model {

// The shards that this machine has received from others, each in a folder that is named by its
// digest. Several processes may share it.
class ShardCache {
 public:
  static constexpr int kFormat = 1;
  static constexpr int64_t kDefaultLimit = 500 * kGiB;

  // What `shard.json` holds.
  struct Label {
    std::string model;
    uint64_t config_digest = 0;
    std::vector<int64_t> plan_memory;
    int64_t whole_bytes = 0;  // An estimate of what it will take.
    uint64_t seal = 0;        // Of the files' stamps, once it is whole.
  };

  struct Listing {
    uint64_t digest = 0;
    Label label;  // Empty if it cannot be read.
    int64_t disk_bytes = 0;
    std::filesystem::file_time_type used;
    bool whole = false;
    bool in_use = false;
  };

  // One shard's folder, which is not evicted while this lasts.
  class Entry {
   public:
    const std::filesystem::path& folder() const { return folder_; }
    // It was whole when it was last loaded, and no file has been written since.
    bool whole() const { return whole_; }
    void Write(Label label, bool whole);

   private:
    friend class ShardCache;

    std::filesystem::path folder_;
    Descriptor lock_;
    bool whole_ = false;
  };

  // An empty `root` has nothing, and takes nothing.
  explicit ShardCache(std::filesystem::path root = {}, int64_t limit_bytes = kDefaultLimit)
      : root_(std::move(root)), limit_bytes_(limit_bytes) {}

  const std::filesystem::path& root() const { return root_; }
  // The last used comes first.
  std::vector<Listing> List() const;
  bool HasWhole(uint64_t digest) const;
  // False if it is in use.
  bool Remove(uint64_t digest) const;

  // These two throw InputError that gives the remedy. The second evicts the least recently used
  // until the shard, whose label has been written, fits both the limit and the disk.
  Entry Open(uint64_t digest) const;
  void MakeRoomFor(uint64_t digest) const;

 private:
  std::filesystem::path FolderOf(uint64_t digest) const;

  std::filesystem::path root_;
  int64_t limit_bytes_;
};

}  // namespace ringlet::model
