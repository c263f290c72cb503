#include "coordinator/served_model.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "core/units.h"
#include "core/watched.h"
#include "model/checkpoint/digests.h"
#include "model/checkpoint/layout.h"
#include "model/engram/token_map.h"
#include "model/hub/headers.h"
#include "model/hub/hub.h"
#include "model/release.h"
#include "text/model_folder.h"

namespace ringlet::coordinator {
namespace {

constexpr int64_t kQuickDigestBytes = 64 * kMiB;
// Network file systems can pause for minutes.
constexpr auto kIdentifyStallLimit = std::chrono::minutes(10);

// A wrong map would read other rows, and fail in no other way.
std::vector<int32_t> CheckedTokenMap(const ServedModel& model,
                                     const std::filesystem::path& folder) {
  std::vector<int32_t> map = model::MakeTokenMap(model.tokenizer, model.description.vocabulary);
  const int64_t classes = std::ranges::max(map) + 1;
  if (classes == model.description.engram->mapped_vocabulary) return map;
  throw InputError(
      "{} has {} distinct tokens for Engram, but engram_compressed_vocab_size is {}. Use the "
      "tokenizer that was published with the model.",
      text::MetadataFile(folder, "tokenizer.json").string(), classes,
      model.description.engram->mapped_vocabulary);
}

// What the config and the headers can show wrong should not be found out after a long download.
void CheckBeforeDownloading(const std::string& name, const std::string& revision,
                            const model::CheckpointOptions& options) {
  const auto [folder, commit] = model::ResolveModel({name, revision, model::ModelFiles::kConfig});
  if (commit.empty()) return;
  model::ModelDescription announced =
      model::DescribeFolder(folder, options.with_drafter, options.config_overrides);
  model::ApplyRelease(announced, options.variant);
  const model::hub::Headers headers =
      model::hub::FetchHeaders(name, commit, model::hub::ReadSettings());
  if (headers.files.empty()) return;
  model::DescribeStored(
      std::move(announced), headers.files,
      !options.engram_paths.empty() || !model::UnlistedSafetensors(folder).empty());
}

std::vector<FileStamp> StampsOf(const model::Checkpoint& checkpoint) {
  std::vector<FileStamp> stamps;
  for (const model::WeightFile* file : checkpoint.files()) stamps.push_back(file->stamp());
  return stamps;
}

// What Identified needs of a ServedModel, for a thread that may outlive that.
struct OpenedModel {
  explicit OpenedModel(const ServedModel& model)
      : folder(model.folder),
        options(model.options),
        source(model.source),
        stamps(model.stamps),
        description(model.description) {}

  std::filesystem::path folder;
  model::CheckpointOptions options;
  proto::ModelSource source;
  std::vector<FileStamp> stamps;
  model::ModelDescription description;
};

proto::ModelSource Identified(const OpenedModel& model, const model::Checkpoint& checkpoint,
                              model::DigestStore& store, const std::stop_token& stop = {},
                              const std::function<void()>& on_progress = {}) {
  const std::vector<const model::WeightFile*> files = checkpoint.files();
  const std::vector<model::FileDigest> digests =
      model::DigestFiles(files, store, stop, on_progress);
  const auto same = [](const model::FileDigest& now, const FileStamp& then) {
    return now.stamp.inode == then.inode && now.stamp.size == then.size &&
           now.stamp.modified == then.modified;
  };
  if (checkpoint.config_digest() != model.source.config_digest ||
      !std::ranges::equal(digests, model.stamps, same)) {
    throw Error("The checkpoint in {} has changed since it was opened. Start again.",
                model.folder.string());
  }
  proto::ModelSource source = model.source;
  source.file_digests.clear();
  const std::vector<std::filesystem::path> listed = model::ListSafetensors(model.folder);
  std::vector<model::KnownFile> known;
  for (size_t i = 0; i < files.size(); ++i) {
    source.file_digests.push_back(digests[i].sha256);
    const std::filesystem::path& path = files[i]->input().path();
    const bool borrowed = std::ranges::count(listed, path) == 0;
    known.push_back({path, digests[i].sha256, checkpoint.HoldsTable(i), borrowed});
  }
  const model::ChosenRelease release = model::ChooseRelease(
      model.description, model.options.variant, model.folder, std::move(known));
  if (release.unknown()) {
    throw InputError(
        "Nothing in {} tells which release it was made from, and their arithmetic differs. Look it "
        "up in the model's card, and give --model-variant one of: {}.",
        model.folder.string(), model::ReleaseNames(model.description));
  }
  if (!release.name.empty()) source.variant = release.name;
  return source;
}

// A vision tower, or a drafter that was not asked for, is no cause for alarm.
void ReportUnusedTensors(const model::Checkpoint& checkpoint) {
  std::vector<std::string> unused = checkpoint.unused_tensors();
  const auto drop = [&](std::string_view part) {
    return std::erase_if(unused, [&](const auto& name) { return name.find(part) != name.npos; });
  };
  if (drop("visual.") + drop("vision") + drop("mm_projector.") > 0)
    LogInfo("The model's vision tower is not loaded: Ringlet serves text only.");
  drop("mtp.");
  const std::string next_layer = fmt::format(".layers.{}.", checkpoint.model().depth());
  if (drop(next_layer + "eh_proj.") > 0) drop(next_layer);
  if (unused.empty()) return;
  LogWarning("config.json has no use for {} of the checkpoint's tensors, such as {}.",
             unused.size(), unused.front());
}

}  // namespace

proto::ModelSource ServedModel::Identify(const std::stop_token& stop) const {
  return RunWatched(fmt::format("The check of the weights in {}", folder.string()), stop,
                    kIdentifyStallLimit,
                    [model = OpenedModel(*this)](const auto& quit, const auto& on_progress) {
                      model::DigestStore store(model::hub::DigestFolder());
                      return Identified(model, model::Checkpoint(model.folder, model.options),
                                        store, quit, on_progress);
                    });
}

ServedModel ServedModel::Open(const std::string& name, const std::string& revision,
                              const model::CheckpointOptions& options,
                              const model::GenerationOptions& generation) {
  CheckBeforeDownloading(name, revision, options);
  const auto [folder, commit] = model::ResolveModel({name, revision});
  const model::Checkpoint checkpoint(folder, options);
  // GCC 12 destroys a member in bare braces twice if a later one throws, so its type is named.
  ServedModel model{name,
                    folder,
                    options,
                    proto::ModelSource{.name = commit.empty() ? folder.string() : name,
                                       .revision = commit,
                                       .config_digest = checkpoint.config_digest(),
                                       .variant = options.variant,
                                       .config_overrides = options.config_overrides},
                    StampsOf(checkpoint),
                    checkpoint.model(),
                    model::ReadGenerationDefaults(folder, generation),
                    text::Tokenizer(text::TokenizerFile(folder))};
  for (const std::string& path : options.engram_paths) {
    model.source.engram_paths.push_back(std::filesystem::absolute(path));
  }
  model.source.tokens = text::TokenTable::Of(model.tokenizer, model.description.vocabulary);
  if (model.description.engram && model.description.engram->mapped_vocabulary > 0)
    model.source.token_map = CheckedTokenMap(model, folder);
  if (model.tokenizer.size() > model.description.vocabulary) {
    LogWarning("The tokenizer has {} ids and the model only {}. Prompts with the others will fail.",
               model.tokenizer.size(), model.description.vocabulary);
  }
  ReportUnusedTensors(checkpoint);
  model::DigestStore store(model::hub::DigestFolder());
  if (model::UndigestedBytes(checkpoint.files(), store) <= kQuickDigestBytes)
    model.source = Identified(OpenedModel(model), checkpoint, store);
  return model;
}

}  // namespace ringlet::coordinator
