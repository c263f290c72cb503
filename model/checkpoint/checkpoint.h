#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/formats/format.h"
#include "model/description.h"
#include "model/engram/row_store.h"
#include "model/shard.h"

namespace ringlet::model {

// Describes the model in a folder from its config.json alone.
ModelDescription DescribeFolder(const std::filesystem::path& folder, bool with_drafter = false);

// Gives each tensor the format that it has in `headers`, of which there is at least one. Throws
// InputError as a Checkpoint does.
ModelDescription DescribeStored(ModelDescription announced, std::span<const FileHeader> headers,
                                bool engram_elsewhere = false);

struct CheckpointOptions {
  std::string variant = "auto";  // For ChooseVariant.
  // Files, or folders of them, with the Engram tables that the model's own folder lacks.
  std::vector<std::string> engram_paths;
  bool with_drafter = false;
};

// A model's folder, with every tensor of its description found and checked against the headers.
class Checkpoint {
 public:
  // Throws InputError that names the file and the tensor, before it reads any weight.
  explicit Checkpoint(const std::filesystem::path& folder, const CheckpointOptions& options = {});

  // With each tensor's format as stored.
  const ModelDescription& model() const { return model_; }

  // Of the config, the headers and a small sample of the weights. It tells checkpoints apart, but
  // does not find damage.
  uint64_t fingerprint() const { return fingerprint_; }

  // Stored tensors that the description has no use for, such as a vision tower's.
  const std::vector<std::string>& unused_tensors() const { return unused_; }

  // model().tensors[index], to be read with a thread's own reader.
  const StoredMatrix& stored(size_t index) const { return *stored_.at(index); }
  PartReader NewReader() const { return PartReader(files_); }

  void EvictFromPageCache() const {
    for (const WeightFile& file : files_) PageCache::Evict(file.input());
  }

  // For a tensor that stays on disk.
  std::vector<RowPlane> PlanesOf(size_t index) const;

 private:
  std::vector<FileHeader> OpenFiles(const std::vector<std::filesystem::path>& paths);
  void SampleWeights();

  ModelDescription model_;
  std::deque<WeightFile> files_;
  std::vector<std::unique_ptr<StoredMatrix>> stored_;  // Parallel to model_.tensors.
  std::vector<std::string> unused_;
  uint64_t fingerprint_ = 0;
};

}  // namespace ringlet::model
