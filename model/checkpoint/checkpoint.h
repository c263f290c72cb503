#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/formats/format.h"
#include "model/description.h"
#include "model/engram/row_store.h"
#include "model/shard.h"

namespace ringlet::model {

// Describes the model in a folder without its weights.
ModelDescription DescribeFolder(const std::filesystem::path& folder, bool with_drafter = false,
                                std::string_view config_overrides = {});

// Gives each tensor the format that it has in `headers`, of which there is at least one. Throws
// InputError as a Checkpoint does.
ModelDescription DescribeStored(ModelDescription announced, std::span<const FileHeader> headers,
                                bool engram_elsewhere = false);

struct CheckpointOptions {
  std::string variant =
      "auto";  // As --model-variant. A Checkpoint takes "auto" for the first release.
  // Files, or folders of them, with the Engram tables that the model's own folder lacks.
  std::vector<std::string> engram_paths;
  bool with_drafter = false;
  std::string config_overrides;         // As Config::Overridden takes them.
  std::shared_ptr<SliceSource> slices;  // Set if the files have only their headers and tables.
};

// A model's folder, with every tensor of its description found and checked against the headers.
class Checkpoint {
 public:
  // Throws InputError that names the file and the tensor, before it reads any weight.
  explicit Checkpoint(const std::filesystem::path& folder, const CheckpointOptions& options = {});

  // With each tensor's format as stored.
  const ModelDescription& model() const { return model_; }

  uint64_t config_digest() const { return config_digest_; }

  // The files that hold its tensors, in an order that does not depend on their names. They stay
  // open, whatever becomes of those names.
  std::vector<const WeightFile*> files() const;
  // All that it has opened, as Part numbers them. The folder's own come first, and then those that
  // were opened for their tables.
  const std::deque<WeightFile>& opened_files() const { return files_; }
  size_t own_files() const { return own_files_; }
  const std::filesystem::path& folder() const { return folder_; }
  // Whether files()[index] is read while serving.
  bool HoldsTable(size_t index) const { return table_files_.contains(used_files_.at(index)); }
  // Takes files()[index] to be right as it was at `stamp`.
  void Accept(size_t index, const FileStamp& stamp) {
    files_[used_files_.at(index)].set_stamp(stamp);
  }

  // Stored tensors that the description has no use for, such as a vision tower's.
  const std::vector<std::string>& unused_tensors() const { return unused_; }

  // model().tensors[index], to be read with a thread's own reader.
  const StoredMatrix& stored(size_t index) const { return *stored_.at(index); }
  PartReader NewReader() const { return PartReader(files_, slices_.get()); }
  bool has_only_headers() const { return slices_ != nullptr; }

  void EvictFromPageCache() const {
    for (const WeightFile& file : files_) PageCache::Evict(file.input());
  }

  // Of an Engram table, shard by shard.
  std::vector<RowPlane> PlanesOf(size_t table) const;

 private:
  std::vector<FileHeader> OpenFiles(const std::vector<std::filesystem::path>& paths);
  void FindTables(const std::filesystem::path& folder, const CheckpointOptions& options);
  void NoteUsedFiles();

  std::filesystem::path folder_;
  std::shared_ptr<SliceSource> slices_;
  ModelDescription model_;
  std::deque<WeightFile> files_;
  size_t own_files_ = 0;
  std::vector<std::unique_ptr<StoredMatrix>> stored_;  // Parallel to model_.tensors.
  std::vector<std::string> unused_;
  uint64_t config_digest_ = 0;
  std::vector<size_t> used_files_;  // These two index files_.
  std::set<size_t> table_files_;
};

}  // namespace ringlet::model
