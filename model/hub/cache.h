#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ringlet::model::hub {

// One model's part of the cache that the Python client also uses:
//   models--OWNER--NAME/refs/REVISION           the commit
//                       blobs/ETAG              content
//                       snapshots/COMMIT/FILE   relative link to a blob
//                       .no_exist/COMMIT/FILE   empty; the commit has no such file
//                       trees/COMMIT.json       the commit's files, written by Python only
//   .locks/models--OWNER--NAME/ETAG.lock
// Arguments have passed the checks of names.h. Other processes may write at the same time.
class ModelCache {
 public:
  ModelCache(const std::filesystem::path& root, std::string_view model);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path Snapshot(const std::string& commit) const;
  std::filesystem::path Blob(const std::string& etag) const;
  std::filesystem::path PartialBlob(const std::string& etag) const;
  std::filesystem::path Lock(const std::string& etag) const;

  std::optional<std::string> FindCommit(const std::string& revision) const;
  bool Holds(const std::string& commit, std::string_view file) const;
  bool KnowsAbsent(const std::string& commit, std::string_view file) const;

  // The size of the blob's unfinished downloads, under our name for them or one of Python's.
  int64_t BytesUnderway(const std::string& etag) const;

  void CreateFolders() const;
  void RecordCommit(const std::string& revision, const std::string& commit) const;
  void RecordAbsent(const std::string& commit, std::string_view file) const;
  void Link(const std::string& commit, const std::string& file, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Follows links. Empty unless there is a regular file at the end.
std::optional<int64_t> FileSize(const std::filesystem::path& path);

}  // namespace ringlet::model::hub
