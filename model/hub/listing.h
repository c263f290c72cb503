#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

// The JSON documents that list a repository's files.
namespace ringlet::model::hub {

using FileNames = std::set<std::string, std::less<>>;

struct Listing {
  std::string commit;
  FileNames files;  // Unchecked: for look-up, never for making paths.
};

// Reads the hub's description of a revision. Empty if `text` is something else.
std::optional<Listing> ParseListing(std::string_view text);

// Reads a list that the Python client cached. Empty if it is missing, damaged or of another format.
std::optional<FileNames> ReadCachedTree(const std::filesystem::path& path);

// The weight files that an index names: at least one, all safe paths. Throws InputError.
FileNames ReadWeightNames(const std::filesystem::path& index);

}  // namespace ringlet::model::hub
