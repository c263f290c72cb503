#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace ringlet::inline core {

// Owns a file descriptor of any kind.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    Descriptor taken(std::move(other));
    std::swap(number_, taken.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  // The caller must then close it.
  int Release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// A regular file, open for reads at any offset from any thread. Failures throw InputError.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }
  const Descriptor& descriptor() const { return descriptor_; }
  void ReadAt(int64_t offset, std::span<std::byte> into) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// A file that appears under its name, whole, on Commit, and otherwise leaves nothing behind.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Append(std::span<const std::byte> bytes);
  void Commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  Descriptor descriptor_;
};

// Throws InputError if the file cannot be read or is longer than `max_bytes`.
std::string ReadFile(const std::filesystem::path& path, int64_t max_bytes);
void WriteFile(const std::filesystem::path& path, std::string_view content);

// Whether anything has that name, be it only a link that leads nowhere.
bool Present(const std::filesystem::path& path);

}  // namespace ringlet::inline core
