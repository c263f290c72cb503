#include "model/hub/cache.h"

#include <fstream>

#include "core/error.h"
#include "core/os/file.h"
#include "core/units.h"
#include "model/hub/listing.h"
#include "model/hub/names.h"

namespace ringlet::model::hub {
namespace {

namespace fs = std::filesystem;

std::string FolderName(std::string_view model) {
  const size_t slash = model.find('/');
  return fmt::format("models--{}--{}", model.substr(0, slash), model.substr(slash + 1));
}

}  // namespace

ModelCache::ModelCache(const fs::path& root, std::string_view model)
    : folder_(root / FolderName(model)), locks_(root / ".locks" / FolderName(model)) {}

fs::path ModelCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path ModelCache::Blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path ModelCache::PartialBlob(const std::string& etag) const {
  return Blob(etag + ".incomplete");
}

fs::path ModelCache::Lock(const std::string& etag) const { return locks_ / (etag + ".lock"); }

std::optional<std::string> ModelCache::FindCommit(const std::string& revision) const {
  if (IsCommit(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (const auto size = FileSize(ref); !size || *size > kKiB) return std::nullopt;
  std::string commit = ReadFile(ref, kKiB);
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  if (!IsCommit(commit)) return std::nullopt;
  return commit;
}

bool ModelCache::Holds(const std::string& commit, std::string_view file) const {
  return FileSize(Snapshot(commit) / file).has_value();
}

bool ModelCache::KnowsAbsent(const std::string& commit, std::string_view file) const {
  if (FileSize(folder_ / ".no_exist" / commit / file)) return true;
  const std::optional<FileNames> tree = ReadCachedTree(folder_ / "trees" / (commit + ".json"));
  return tree && !tree->contains(file);
}

int64_t ModelCache::BytesUnderway(const std::string& etag) const {
  int64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "blobs")) {
    const std::string name = entry.path().filename();
    if (name.starts_with(etag) && name.ends_with(".incomplete")) {
      bytes += FileSize(entry.path()).value_or(0);
    }
  }
  return bytes;
}

void ModelCache::CreateFolders() const {
  fs::create_directories(folder_ / "blobs");
  fs::create_directories(folder_ / "snapshots");
  fs::create_directories(locks_);
}

void ModelCache::RecordCommit(const std::string& revision, const std::string& commit) const {
  if (FindCommit(revision) == commit) return;
  const fs::path ref = folder_ / "refs" / revision;
  fs::create_directories(ref.parent_path());
  WriteFile(ref, commit);
}

void ModelCache::RecordAbsent(const std::string& commit, std::string_view file) const {
  // The marker only saves a later request, so a cache that cannot take it is no error.
  const fs::path marker = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(marker.parent_path(), ignored);
  std::ofstream(marker).close();
}

void ModelCache::Link(const std::string& commit, const std::string& file,
                      const std::string& etag) const {
  const fs::path link = Snapshot(commit) / file;
  fs::create_directories(link.parent_path());
  std::error_code error;
  const fs::file_status before = fs::symlink_status(link, error);
  if (fs::equivalent(link, Blob(etag), error)) return;
  if (fs::exists(before)) fs::remove(link);  // Dangling, or a damaged copy.
  fs::create_symlink(Blob(etag).lexically_relative(link.parent_path()), link, error);
  // Another process may have made the same link meanwhile.
  if (error && error != std::errc::file_exists) throw fs::filesystem_error("link", link, error);
}

std::optional<int64_t> FileSize(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) return std::nullopt;
  return static_cast<int64_t>(size);
}

}  // namespace ringlet::model::hub
