#include "model/checkpoint/checkpoint.h"

#include <algorithm>

#include "core/error.h"
#include "core/hash.h"
#include "kernels/ops/views.h"
#include "model/checkpoint/layout.h"
#include "text/model_folder.h"

namespace ringlet::model {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<StoredMatrix> FindAs(Catalogue& catalogue, const ModelDescription& model,
                                     const TensorSpec& spec, const Spelling& spelling,
                                     const std::string& name) {
  if (spec.holding == Holding::kVector) return FindVector(catalogue, name, spelling.shape);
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
             ? quant::RowFormatOf(format, spec.cols).has_value()
             : kernels::CanEmbed(kernels::FastestKernelFor(format.encoding));
}

// Null if no spelling is there. Otherwise `spec` gets the stored format.
std::unique_ptr<StoredMatrix> Find(Catalogue& catalogue, const ModelDescription& model,
                                   TensorSpec& spec) {
  for (const Spelling& spelling : spec.spellings) {
    for (const char* prefix : {"", "model."}) {  // transformers adds it to names that lack it.
      auto stored = FindAs(catalogue, model, spec, spelling, prefix + spelling.name);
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
  throw InputError(
      "No file in {} holds the Engram table {}. Some packs leave the tables out: give "
      "--engram-path the files of the original release that hold them, or their folder.",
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

}  // namespace

ModelDescription DescribeFolder(const fs::path& folder, bool with_drafter) {
  return Describe(Config::Read(text::MetadataFile(folder, "config.json")), with_drafter);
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

Checkpoint::Checkpoint(const fs::path& folder, const CheckpointOptions& options) {
  const Config config = Config::Read(text::MetadataFile(folder, "config.json"));
  model_ = Describe(config, options.with_drafter);
  ChooseVariant(model_, options.variant, folder);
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

  const std::vector<FileHeader> engram_headers = OpenFiles(ListEngramFiles(options.engram_paths));
  Catalogue elsewhere(engram_headers, headers.size());
  for (size_t i = 0; i < stored_.size(); ++i) {
    TensorSpec& spec = model_.tensors[i];
    if (spec.holding != Holding::kOnDisk) continue;
    if (auto named = Find(elsewhere, model_, spec)) stored_[i] = std::move(named);
    if (stored_[i]) continue;
    RefuseAbsentTable(
        spec, folder.string() + (options.engram_paths.empty() ? "" : " or in --engram-path"));
  }
  fingerprint_ = config.Digest();
  SampleWeights();
}

std::vector<FileHeader> Checkpoint::OpenFiles(const std::vector<fs::path>& paths) {
  std::vector<FileHeader> headers;
  headers.reserve(paths.size());
  for (const fs::path& path : paths) {
    headers.push_back({path.string(), ReadSafetensorsHeader(files_.emplace_back(path).input())});
  }
  return headers;
}

// Tells a fine-tune from its base, whose config and headers are the same.
void Checkpoint::SampleWeights() {
  constexpr int64_t kSampleSide = 128;  // A multiple of every format's units.
  PartReader reader = NewReader();
  for (size_t i = 0; i < stored_.size(); ++i) {
    const TensorSpec& spec = model_.tensors[i];
    fingerprint_ = Mix(Mix(fingerprint_, spec.stored_bytes()), static_cast<int>(spec.format.dtype));
    // One expert stands for its layer, which keeps the reads to a few hundred.
    if (spec.index != 0) continue;
    const int64_t first = spec.rows / 2 / kSampleSide * kSampleSide;
    const int64_t rows =
        spec.flat() ? kSampleSide : std::min(quant::UnitsOf(spec.format).rows, quant::kCsfSlabRows);
    const quant::Plane codes =
        stored_[i]
            ->Read({first, std::min(rows, spec.rows - first), 0, std::min(kSampleSide, spec.cols)},
                   reader)
            .codes;
    for (int64_t r = 0; r < codes.rows; ++r) {
      fingerprint_ = MixText(fingerprint_, {reinterpret_cast<const char*>(codes.Row(r)),
                                            static_cast<size_t>(codes.row_bytes)});
    }
    reader.Clear();
  }
}

std::vector<RowPlane> Checkpoint::PlanesOf(size_t index) const {
  std::vector<RowPlane> planes;
  for (const Part& part : stored(index).parts) {
    planes.push_back(
        {&files_[part.file].input(), part.offset, part.bytes / model_.tensors[index].rows});
  }
  return planes;
}

}  // namespace ringlet::model
