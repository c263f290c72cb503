#pragma once

#include <filesystem>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::inline core {

// Parses a JSON object as Python writes it, so NaN and Infinity are accepted (and read as null).
// Throws InputError that names `origin`.
nlohmann::json ParseJsonObject(std::string_view text, std::string_view origin);

// The same for a file, which may also turn out to be a Git LFS pointer.
nlohmann::json ReadJsonObject(const std::filesystem::path& path);

// Throws InputError if `start`, the first bytes of a file, shows a Git LFS pointer.
void RefuseLfsPointer(std::string_view start, const std::filesystem::path& path);

}  // namespace ringlet::inline core
