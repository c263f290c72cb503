#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace ringlet::inline core {

// Parses a JSON object as Python writes it, so NaN and Infinity are accepted (and read as null).
// Throws InputError that names `origin`.
nlohmann::json ParseJsonObject(std::string_view text, std::string_view origin);

// The same for a file, which may also turn out to be a Git LFS pointer.
nlohmann::json ReadJsonObject(const std::filesystem::path& path);

// Turns numbers such as 9000.0 into integers, but for members named in `reals`, and throws
// InputError at one that has a fraction or is too large. Reading an integer from a value that has
// not been through this casts a double unchecked.
nlohmann::json WithIntegers(nlohmann::json value,
                            std::initializer_list<std::string_view> reals = {});

// Throws InputError if `start`, the first bytes of a file, shows a Git LFS pointer.
void RefuseLfsPointer(std::string_view start, const std::filesystem::path& path);

}  // namespace ringlet::inline core
