#include "worker/local_copy.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "model/hub/hub.h"
#include "model/hub/settings.h"
#include "text/model_folder.h"

namespace ringlet::worker {

LocalCopy::LocalCopy(ModelOverride local, Telemetry& telemetry)
    : local_(std::move(local)), telemetry_(telemetry), store_(model::hub::DigestFolder()) {}

bool LocalCopy::IsAtHand(const proto::ModelSource& source) const try {
  if (!local_.name.empty()) return true;
  if (!model::IsAtHand({source.name, source.revision.empty() ? "main" : source.revision}))
    return false;
  if (local_.engram_paths.empty() && !std::ranges::all_of(source.engram_paths, Present))
    return false;
  // Another model may have the same path here. A commit cannot be another's.
  return !source.revision.empty() ||
         model::Config::Read(text::MetadataFile(source.name, "config.json"))
                 .Overridden(source.config_overrides)
                 .Digest() == source.config_digest;
} catch (const InputError&) {
  return false;
}

model::Checkpoint LocalCopy::Open(const proto::ModelSource& source, bool with_drafter,
                                  const std::stop_token& stop) {
  model::ModelRequest request{.name = local_.name.empty() ? source.name : local_.name};
  if (!source.revision.empty()) request.revision = source.revision;
  std::filesystem::path folder;
  try {
    std::error_code unreadable;
    const auto download =
        std::filesystem::exists(request.name, unreadable) ? nullptr : telemetry_.BeginDownload();
    folder = model::ResolveModel(request, stop).folder;
  } catch (const InputError& error) {
    throw InputError("{} If this node keeps the model elsewhere, give its worker --model.",
                     error.what());
  }
  model::Checkpoint checkpoint(
      folder,
      {source.variant, local_.engram_paths.empty() ? source.engram_paths : local_.engram_paths,
       with_drafter, source.config_overrides});
  if (checkpoint.config_digest() != source.config_digest) {
    throw InputError(
        "The config.json in {} differs from the coordinator's. Put the same files on every node. "
        "If they have been updated, restart the coordinator.",
        folder.string());
  }
  return checkpoint;
}

std::vector<model::FileDigest> LocalCopy::Digest(const std::vector<const model::WeightFile*>& files,
                                                 const std::stop_token& stop) {
  return model::DigestFiles(files, store_, stop, [this] { telemetry_.MarkProgress(); });
}

void LocalCopy::RequireSame(const model::Checkpoint& checkpoint, const proto::ModelSource& source,
                            const std::stop_token& stop) {
  const std::vector<const model::WeightFile*> files = checkpoint.files();
  if (files.size() != source.file_digests.size()) {
    throw InputError(
        "The checkpoint in {} differs from the coordinator's: its tensors are in {} files, not {}. "
        "Put the same files on every node.",
        files.front()->input().path().parent_path().string(), files.size(),
        source.file_digests.size());
  }
  const std::vector<model::FileDigest> digests = Digest(files, stop);
  for (size_t i = 0; i < files.size(); ++i) {
    if (digests[i].sha256 == source.file_digests[i]) continue;
    throw InputError(
        "{} differs from the coordinator's: its SHA-256 begins {:.12}, not {:.12}. Put the same "
        "files on every node. If they have been updated, restart the coordinator.",
        files[i]->input().path().string(), digests[i].sha256, source.file_digests[i]);
  }
}

bool LocalCopy::TablesAreIntact(model::Checkpoint& checkpoint, const proto::ModelSource& source,
                                const std::stop_token& stop) {
  const std::vector<const model::WeightFile*> files = checkpoint.files();
  std::vector<size_t> doubted;
  std::vector<const model::WeightFile*> doubted_files;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!checkpoint.HoldsTable(i) || !files[i]->MayHaveChanged()) continue;
    doubted.push_back(i);
    doubted_files.push_back(files[i]);
  }
  const std::vector<model::FileDigest> digests = Digest(doubted_files, stop);
  for (size_t i = 0; i < doubted.size(); ++i) {
    if (digests[i].sha256 != source.file_digests.at(doubted[i])) {
      LogWarning("{} has changed since it was loaded.", doubted_files[i]->input().path().string());
      return false;
    }
    checkpoint.Accept(doubted[i], digests[i].stamp);
  }
  return true;
}

}  // namespace ringlet::worker
