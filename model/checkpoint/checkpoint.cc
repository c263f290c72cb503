#include "model/checkpoint/checkpoint.h"

#include <algorithm>

#include "core/error.h"
#include "kernels/ops/views.h"
#include "model/checkpoint/formats/announced.h"
#include "model/checkpoint/layout.h"
#include "model/checkpoint/stored_hashing.h"
#include "model/release.h"
#include "text/model_folder.h"

namespace ringlet::model {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<StoredMatrix> FindAs(Catalogue& catalogue, const ModelDescription& model,
                                     const TensorSpec& spec, const Spelling& spelling,
                                     const std::string& name) {
  if (spec.holding == Holding::kVector)
    return FindVector(catalogue, name, spelling.shape, spelling.first_row * spelling.shape.back());
  if (spec.holding == Holding::kConstants) return FindConstants(catalogue, name, spelling.shape);
  if (spec.holding == Holding::kIndices) {
    return FindIndices(catalogue, name, spelling.shape, model.layers[spec.layer].experts.experts);
  }
  const Wanted wanted{name, spelling.shape, spelling.first_row,
                      spec.transposed ? spec.cols : spec.rows, spec.format};
  return spec.transposed ? FindTransposed(catalogue, wanted) : FindMatrix(catalogue, wanted);
}

// A lookup needs rows that can be decoded alone.
bool CanLookUp(const TensorSpec& spec, const quant::WeightFormat& format) {
  return spec.holding == Holding::kOnDisk
             ? TableRowsOf(format, spec.cols).has_value()
             : kernels::CanEmbed(kernels::FastestKernelFor(format.encoding));
}

// Null if no spelling is there. Otherwise `spec` gets the stored format.
std::unique_ptr<StoredMatrix> Find(Catalogue& catalogue, const ModelDescription& model,
                                   TensorSpec& spec) {
  for (const Spelling& spelling : spec.spellings) {
    for (const std::string& name : model.NamesFor(spelling.name)) {
      auto stored = FindAs(catalogue, model, spec, spelling, name);
      if (!stored) continue;
      const bool looked_up = spec.is_embedding() || spec.holding == Holding::kOnDisk;
      if (looked_up && !CanLookUp(spec, stored->format)) {
        catalogue.Refuse(stored->parts[0].name,
                         "is a lookup table in a format whose rows cannot be read alone. Use a "
                         "checkpoint in which it is BF16, F16 or F32.");
      }
      spec.format = stored->format;
      return stored;
    }
  }
  return nullptr;
}

// Null for the tensors that stay on disk and are absent.
std::vector<std::unique_ptr<StoredMatrix>> FindAll(Catalogue& catalogue, ModelDescription& model,
                                                   const fs::path& folder) {
  std::vector<std::unique_ptr<StoredMatrix>> all;
  for (TensorSpec& spec : model.tensors) {
    if (all.emplace_back(Find(catalogue, model, spec)) || spec.holding == Holding::kOnDisk)
      continue;
    throw InputError(
        "No file in {} holds {}, which config.json calls for. Check that the config and the "
        "weights are of the same model.",
        folder.string(), spec.spellings.front().name);
  }
  return all;
}

[[noreturn]] void RefuseAbsentTable(const TensorSpec& table, const std::string& places) {
  if (table.precision == Precision::kPlain) {
    throw InputError(
        "No file in {} holds {}, a part of the n-gram table. Download the rest of the checkpoint. "
        "If the pack leaves the table out, name the original's files with --engram-path.",
        places, table.spellings.front().name);
  }
  throw InputError(
      "No file in {} holds the Engram table {}. Some packs leave the tables out. Fetch them "
      "from the release that the pack was made from, where V4.1 has them in "
      "model-00047-of-00048.safetensors and model-00048-of-00048.safetensors. Put those in the "
      "pack's folder, or name them with --engram-path.",
      places, table.spellings.front().name);
}

std::vector<fs::path> ListEngramFiles(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code not_a_folder;
    for (const fs::directory_entry& entry : fs::directory_iterator(path, not_a_folder)) {
      if (entry.path().extension() == ".safetensors") files.push_back(entry.path());
    }
    if (not_a_folder) files.emplace_back(path);
  }
  std::sort(files.begin(), files.end());
  return files;
}

// Those of a folder's unlisted files that hold some part of an absent table.
std::vector<fs::path> FilesWithTables(const fs::path& folder,
                                      const std::vector<const TensorSpec*>& absent) {
  std::vector<fs::path> files = UnlistedSafetensors(folder);
  std::erase_if(files, [&](const fs::path& path) {
    for (const auto& [name, tensor] : ReadSafetensorsHeader(InputFile(path))) {
      for (const TensorSpec* table : absent) {
        for (const Spelling& spelling : table->spellings) {
          if (name.find(spelling.name.substr(0, spelling.name.rfind('.') + 1)) != std::string::npos)
            return false;
        }
      }
    }
    return true;
  });
  return files;
}

ModelDescription DescribeIn(const fs::path& folder, const Config& config, bool with_drafter) {
  ModelDescription model = Describe(config, with_drafter);
  for (const char* name : kQuantizationFiles) {
    if (const fs::path path = text::MetadataFile(folder, name); Present(path))
      AnnounceFormatsBeside(config, Config::Read(path), model);
  }
  return model;
}

}  // namespace

ModelDescription DescribeFolder(const fs::path& folder, bool with_drafter,
                                std::string_view config_overrides) {
  return DescribeIn(
      folder, Config::Read(text::MetadataFile(folder, "config.json")).Overridden(config_overrides),
      with_drafter);
}

ModelDescription DescribeStored(ModelDescription announced, std::span<const FileHeader> headers,
                                bool engram_elsewhere) {
  const fs::path folder = fs::path(headers.front().origin).parent_path();
  Catalogue catalogue(headers);
  const auto stored = FindAll(catalogue, announced, folder);
  for (size_t i = 0; i < stored.size() && !engram_elsewhere; ++i) {
    if (!stored[i]) RefuseAbsentTable(announced.tensors[i], folder.string());
  }
  return announced;
}

Checkpoint::Checkpoint(const fs::path& folder, const CheckpointOptions& options)
    : folder_(folder), slices_(options.slices) {
  const Config config =
      Config::Read(text::MetadataFile(folder, "config.json")).Overridden(options.config_overrides);
  config_digest_ = config.Digest();
  model_ = DescribeIn(folder, config, options.with_drafter);
  ApplyRelease(model_, options.variant);
  if (!options.engram_paths.empty() && !model_.engram) {
    throw InputError("A {} model has no Engram tables. Leave out --engram-path.", model_.family);
  }
  const std::vector<FileHeader> headers = OpenFiles(ListSafetensors(folder));
  if (headers.empty()) {
    throw InputError(
        "{} has neither model.safetensors nor model.safetensors.index.json. Download the weights, "
        "or convert them to safetensors.",
        folder.string());
  }
  Catalogue catalogue(headers);
  stored_ = FindAll(catalogue, model_, folder);
  unused_ = catalogue.NeverTaken();
  FindTables(folder, options);
  for (size_t table = 0; model_.engram && table < model_.engram->tables.size(); ++table)
    model_.engram->hashing[table] = StoredHashing(*this, table);
  NoteUsedFiles();
}

void Checkpoint::FindTables(const fs::path& folder, const CheckpointOptions& options) {
  std::vector<const TensorSpec*> absent;
  for (size_t i = 0; i < stored_.size(); ++i) {
    if (!stored_[i]) absent.push_back(&model_.tensors[i]);
  }
  own_files_ = files_.size();
  const std::vector<FileHeader> headers = OpenFiles(options.engram_paths.empty() && !absent.empty()
                                                        ? FilesWithTables(folder, absent)
                                                        : ListEngramFiles(options.engram_paths));
  Catalogue elsewhere(headers, own_files_);
  for (size_t i = 0; i < stored_.size(); ++i) {
    TensorSpec& spec = model_.tensors[i];
    if (spec.holding != Holding::kOnDisk) continue;
    if (auto named = Find(elsewhere, model_, spec)) stored_[i] = std::move(named);
    if (stored_[i]) continue;
    RefuseAbsentTable(
        spec, folder.string() + (options.engram_paths.empty() ? "" : " or in --engram-path"));
  }
}

std::vector<FileHeader> Checkpoint::OpenFiles(const std::vector<fs::path>& paths) {
  std::vector<FileHeader> headers;
  headers.reserve(paths.size());
  for (const fs::path& path : paths) {
    headers.push_back({path.string(), ReadSafetensorsHeader(files_.emplace_back(path).input())});
  }
  return headers;
}

void Checkpoint::NoteUsedFiles() {
  std::vector<bool> seen(files_.size());
  for (size_t i = 0; i < stored_.size(); ++i) {
    for (const Part& part : stored_[i]->parts) {
      if (!seen[part.file]) used_files_.push_back(part.file);
      seen[part.file] = true;
      if (model_.tensors[i].holding == Holding::kOnDisk) table_files_.insert(part.file);
    }
  }
}

std::vector<const WeightFile*> Checkpoint::files() const {
  std::vector<const WeightFile*> used;
  used.reserve(used_files_.size());
  for (const size_t file : used_files_) used.push_back(&files_[file]);
  return used;
}

std::vector<RowPlane> Checkpoint::PlanesOf(size_t table) const {
  std::vector<RowPlane> planes;
  size_t index = model_.engram->tables[table];
  for (int64_t first = 0; const TensorSpec& shard : ShardsOf(model_, table)) {
    for (const Part& part : stored(index++).parts) {
      const WeightFile& file = files_[part.file];
      planes.push_back(
          {&file.input(), part.offset, part.bytes / shard.rows, file.stamp(), first, shard.rows});
    }
    if (shard.format.encoding == quant::Encoding::kTensorFp8) {
      planes.back().row_bytes = 1;
      planes.back().constant = std::byte{quant::CeilingToE8m0(1)};
    }
    first += shard.rows;
  }
  return planes;
}

}  // namespace ringlet::model
