#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace ringlet::model {

// What it takes to open a checkpoint without its weights. It holds no name of the source's, so it
// cannot place a file anywhere else.
struct Skeleton {
  static constexpr int64_t kMostFiles = 1 << 16;

  struct File {
    int64_t size = 0;
    int64_t header_end = 0;
    int64_t checked_as = -1;  // Its place in Checkpoint::files, which tells its content, if any.
  };

  static Skeleton Of(const Checkpoint& checkpoint);
  // Throws Error for any text that ToJson did not write.
  static Skeleton Parse(std::string_view json);
  std::string ToJson() const;

  // Writes all but the weight files, whose headers must then be put in place.
  void WriteTo(const std::filesystem::path& folder) const;
  // Another node may have the same files in another order, and slices go by that order.
  bool WasWrittenTo(const std::filesystem::path& folder) const;
  std::filesystem::path PathOf(const std::filesystem::path& folder, size_t file) const;
  // What CheckpointOptions::engram_paths must be, for a folder that one was written to.
  static std::vector<std::string> TablePathsIn(const std::filesystem::path& folder);

  std::map<std::string, std::string> configs;  // By file name.
  std::vector<File> files;                     // As Checkpoint::opened_files.
  size_t own_files = 0;
};

// The rows of the tables on disk that a shard reads.
std::vector<Slice> TableRangesOf(const Checkpoint& checkpoint, const Shard& shard);

// About what a shard reads of its other tensors.
int64_t StoredBytesOf(const ModelDescription& model, const Shard& shard);

}  // namespace ringlet::model
