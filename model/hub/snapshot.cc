#include "model/hub/snapshot.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/error.h"
#include "core/log.h"
#include "model/checkpoint/layout.h"
#include "model/hub/api.h"
#include "model/hub/download.h"
#include "model/hub/names.h"
#include "text/model_folder.h"

namespace ringlet::model::hub {
namespace {

constexpr const char* kConfig = "config.json";
constexpr std::array kLayoutFiles = {kWeightIndexFile, kCsfManifestFile, kCsfContractFile};
constexpr std::array kOptionalFiles = {
    "generation_config.json",      text::kTokenizerJsonFile,     text::kTiktokenFile,
    "tokenizer_config.json",       text::kChatTemplateFile,      text::kToolTemplateFile,
    text::kDeepseekV32EncoderFile, text::kDeepseekV4EncoderFile, text::kDeepseekV41EncoderFile};

// What a cached snapshot is missing.
struct Gaps {
  std::string required;  // The first such file, or empty.
  std::string optional;  // The first that is neither here nor known to be absent from the hub.
};

std::string Nested(std::string_view name) {
  return fmt::format("{}/{}", text::kMetadataFolder, name);
}

// Where MetadataFile will look for a file of the listing.
std::string PlaceOf(const FileNames& listed, const std::string& name) {
  return !listed.contains(name) && listed.contains(Nested(name)) ? Nested(name) : name;
}

Gaps FindGaps(const ModelCache& cache, const std::string& commit, ModelFiles files) {
  const auto holds = [&](std::string_view name) { return cache.Holds(commit, name); };
  if (!holds(kConfig) && !holds(Nested(kConfig))) return {.required = kConfig};
  const bool container = IsCsfContainer(cache.Snapshot(commit));
  const auto absent = [&](std::string_view name) { return cache.KnowsAbsent(commit, name); };
  const auto first_in_doubt = [&](const auto& names) -> Gaps {
    for (const char* name : names) {
      if (holds(name) || holds(Nested(name))) continue;
      if (!absent(name) || (container && !absent(Nested(name)))) return {.optional = name};
    }
    return {};
  };
  if (files == ModelFiles::kConfig) {
    // The weights' headers, where they are here, tell the formats.
    if (!container && std::ranges::all_of(WeightNames(cache, commit), holds)) return {};
    return first_in_doubt(kQuantizationFiles);
  }
  if (container && !holds(kCsfContractFile)) return {.required = kCsfContractFile};
  if (files == ModelFiles::kLayout && (container || holds(kWeightIndexFile))) return {};
  for (const std::string& name : WeightNames(cache, commit)) {
    if (!holds(name)) return {.required = name};
  }
  if (files == ModelFiles::kLayout) return {};
  if (!container && !holds(kWeightIndexFile) && !absent(kWeightIndexFile)) {
    return {.optional = kWeightIndexFile};
  }
  const Gaps gaps = first_in_doubt(kOptionalFiles);
  return gaps.optional.empty() ? first_in_doubt(kQuantizationFiles) : gaps;
}

void CheckListing(const ModelRequest& request, const FileNames& listed) {
  if (request.files != ModelFiles::kConfig && !listed.contains(kWeightIndexFile) &&
      !listed.contains(kSingleWeightsFile) &&
      !(listed.contains(kCsfManifestFile) && listed.contains(kCsfContractFile))) {
    throw InputError(
        "{} has no safetensors weights: it holds neither {} nor {}, nor a CSF container's {} and "
        "{}. Choose a repository that has the model in that format.",
        request.name, kSingleWeightsFile, kWeightIndexFile, kCsfManifestFile, kCsfContractFile);
  }
  if (!listed.contains(PlaceOf(listed, kConfig))) {
    throw InputError("{} has no {}. Choose a repository in the Transformers layout.", request.name,
                     kConfig);
  }
}

// A refresh asks about files that are here too, and so replaces any that were cut short.
void FetchMissing(const Download& download, const std::string& commit,
                  const std::vector<std::string>& names, bool refresh, std::FILE* progress_out) {
  std::vector<RemoteFile> missing;
  for (const std::string& name : names) {
    const std::optional<int64_t> size = FileSize(download.cache.Snapshot(commit) / name);
    if (size && !refresh) continue;
    RemoteFile file = download.repository.Describe(commit, name);
    if (size != file.size) missing.push_back(std::move(file));
  }
  if (!missing.empty()) DownloadFiles(download, missing, progress_out);
}

void Complete(const Download& download, const ModelRequest& request, const Listing& listing) {
  CheckListing(request, listing.files);
  const std::string& commit = listing.commit;
  std::vector<std::string> lists;
  for (const char* name : kLayoutFiles) {
    if (request.files != ModelFiles::kConfig && listing.files.contains(name)) {
      lists.emplace_back(name);
    }
  }
  FetchMissing(download, commit, lists, request.refresh, nullptr);
  std::vector<std::string> names = {PlaceOf(listing.files, kConfig)};
  for (const char* name : kQuantizationFiles) {
    std::string place = PlaceOf(listing.files, name);
    if (listing.files.contains(place)) names.push_back(std::move(place));
  }
  const auto record_if_absent = [&](std::string_view name) {
    if (!listing.files.contains(name)) download.cache.RecordAbsent(commit, name);
  };
  const auto record_those_absent = [&](const auto& optional) {
    for (const char* name : optional) {
      record_if_absent(name);
      if (listing.files.contains(kCsfManifestFile)) record_if_absent(Nested(name));
    }
  };
  if (request.files != ModelFiles::kAll) {
    FetchMissing(download, commit, names, request.refresh, nullptr);
    return record_those_absent(kQuantizationFiles);
  }
  // Weights go last, so an interrupted download never passes for a model without a tokenizer.
  for (const char* name : kOptionalFiles) {
    std::string place = PlaceOf(listing.files, name);
    if (listing.files.contains(place)) names.push_back(std::move(place));
  }
  const bool container = IsCsfContainer(download.cache.Snapshot(commit));
  for (const std::string& name : WeightNames(download.cache, commit)) {
    if (!listing.files.contains(name)) {
      throw InputError("{} has no {}, though its {} names it. Choose another revision or model.",
                       request.name, name, container ? "manifest" : "index");
    }
    names.push_back(name);
  }
  FetchMissing(download, commit, names, request.refresh,
               download.settings.show_progress ? stderr : nullptr);
  record_if_absent(kWeightIndexFile);
  record_those_absent(kOptionalFiles);
  record_those_absent(kQuantizationFiles);
}

LocalModel ResolveOffline(const ModelRequest& request, const ModelCache& cache) {
  const std::optional<std::string> commit = cache.FindCommit(request.revision);
  const Gaps gaps = commit ? FindGaps(cache, *commit, request.files)
                           : Gaps{.required = fmt::format("revision '{}'", request.revision)};
  if (gaps.required.empty()) {
    if (request.files == ModelFiles::kConfig && !gaps.optional.empty()) {
      LogWarning("HF_HUB_OFFLINE hides whether {} announces a quantization in a file such as {}.",
                 request.name, gaps.optional);
    }
    return {cache.Snapshot(*commit), *commit};
  }
  throw InputError(
      "HF_HUB_OFFLINE forbids downloads, and {} of {} is not in {}. Unset the variable, or give "
      "the path of a folder that holds the model.",
      gaps.required, request.name, cache.folder().parent_path().string());
}

LocalModel ResolveOnline(const ModelRequest& request, const ModelCache& cache,
                         const Settings& settings, Backoff& backoff, const std::stop_token& stop) {
  // A snapshot with gaps is completed at its own commit, even if the branch has moved since.
  const std::optional<std::string> cached =
      request.refresh ? std::nullopt : cache.FindCommit(request.revision);
  const Gaps gaps = cached ? FindGaps(cache, *cached, request.files) : Gaps{.required = kConfig};
  if (gaps.required.empty() && gaps.optional.empty()) return {cache.Snapshot(*cached), *cached};

  Repository repository(settings, backoff, request.name, stop);
  Listing listing;
  try {
    listing = repository.List(cached.value_or(request.revision),
                              gaps.required.empty() ? kBriefPatience : settings.patience);
  } catch (const Error& failure) {
    ThrowIfStopped(stop);
    if (!gaps.required.empty()) throw;
    // Older Python clients keep no record of what a commit lacks, so this may well be everything.
    LogWarning("Using the cached {} without knowing whether the hub also has {}. {}", request.name,
               gaps.optional, failure.what());
    return {cache.Snapshot(*cached), *cached};
  }
  Complete({settings, request.name, cache, repository, stop}, request, listing);
  // Last, so that a failed refresh leaves the revision on the snapshot that worked.
  if (!cached) cache.RecordCommit(request.revision, listing.commit);
  return {cache.Snapshot(listing.commit), listing.commit};
}

}  // namespace

LocalModel ResolveSnapshot(const ModelRequest& request, const Settings& settings, Backoff& backoff,
                           const std::stop_token& stop) {
  RINGLET_CHECK(IsModelName(request.name));
  if (!IsSafePath(request.revision)) {
    throw InputError("'{}' is not a revision. Give a branch, a tag or a commit, such as main.",
                     Printable(request.revision));
  }
  const ModelCache cache(settings.cache, request.name);
  try {
    return settings.offline ? ResolveOffline(request, cache)
                            : ResolveOnline(request, cache, settings, backoff, stop);
  } catch (const std::filesystem::filesystem_error& failure) {
    throw Error(
        "Cannot write to the model cache at {}: {}. Set HF_HUB_CACHE to a folder that you can "
        "write to, on a disk with free space and symbolic links.",
        cache.folder().string(), failure.code().message());
  }
}

FileNames WeightNames(const ModelCache& cache, const std::string& commit) {
  const std::filesystem::path folder = cache.Snapshot(commit);
  if (IsCsfContainer(folder)) {
    FileNames names;
    for (const auto& path : ListSafetensors(folder)) names.insert(path.lexically_relative(folder));
    return names;
  }
  if (!cache.Holds(commit, kWeightIndexFile)) return {kSingleWeightsFile};
  return ReadWeightNames(folder / kWeightIndexFile);
}

}  // namespace ringlet::model::hub
