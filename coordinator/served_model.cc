#include "coordinator/served_model.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "model/engram/token_map.h"
#include "model/hub/headers.h"
#include "model/hub/hub.h"
#include "text/model_folder.h"

namespace ringlet::coordinator {
namespace {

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
model::ModelDescription CheckBeforeDownloading(const std::string& name, const std::string& revision,
                                               const model::CheckpointOptions& options) {
  const auto [folder, commit] = model::ResolveModel({name, revision, model::ModelFiles::kConfig});
  model::ModelDescription announced = model::DescribeFolder(folder, options.with_drafter);
  model::ChooseVariant(announced, options.variant, folder);
  if (commit.empty()) return announced;
  const model::hub::Headers headers =
      model::hub::FetchHeaders(name, commit, model::hub::ReadSettings());
  if (headers.files.empty()) return announced;
  return model::DescribeStored(std::move(announced), headers.files, !options.engram_paths.empty());
}

}  // namespace

ServedModel ServedModel::Open(const std::string& name, const std::string& revision,
                              const model::CheckpointOptions& options) {
  const model::ModelDescription announced = CheckBeforeDownloading(name, revision, options);
  const auto [folder, commit] = model::ResolveModel({name, revision});
  // Workers are told the choice, since their paths may suggest another.
  const std::string variant = announced.variant.empty() ? "auto" : announced.variant;
  const model::Checkpoint checkpoint(folder, {variant, options.engram_paths, options.with_drafter});
  // GCC 12 destroys a member in bare braces twice if a later one throws, so its type is named.
  ServedModel model{name,
                    folder,
                    proto::ModelSource{commit.empty() ? folder.string() : name, commit,
                                       checkpoint.fingerprint(), variant},
                    checkpoint.model(),
                    model::ReadGenerationDefaults(folder),
                    text::Tokenizer(text::MetadataFile(folder, "tokenizer.json"))};
  for (const std::string& path : options.engram_paths) {
    model.source.engram_paths.push_back(std::filesystem::absolute(path));
  }
  if (model.description.engram) model.source.token_map = CheckedTokenMap(model, folder);
  if (model.tokenizer.size() > model.description.vocabulary) {
    LogWarning("The tokenizer has {} ids and the model only {}. Prompts with the others will fail.",
               model.tokenizer.size(), model.description.vocabulary);
  }
  if (const auto& unused = checkpoint.unused_tensors(); !unused.empty()) {
    LogWarning("config.json has no use for {} of the checkpoint's tensors, such as {}.",
               unused.size(), unused.front());
  }
  return model;
}

}  // namespace ringlet::coordinator
