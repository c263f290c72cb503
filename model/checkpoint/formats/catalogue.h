#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/checkpoint/safetensors.h"

namespace ringlet::model {

using Shape = std::vector<int64_t>;

// A stored tensor, which may be one of several that make a matrix.
struct Part {
  std::string name;
  size_t file = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// The tensors of some files, by name. Failures throw InputError that names file and tensor.
class Catalogue {
 public:
  using Types = std::initializer_list<std::string_view>;

  // `headers` must outlive it. They are the files numbered from `first_file`.
  explicit Catalogue(std::span<const FileHeader> headers, size_t first_file = 0);

  // Null if absent.
  const StoredTensor* Peek(const std::string& name) const;
  // The first of `names` that is present, or an empty string.
  std::string FirstOf(std::initializer_list<std::string> names) const;

  // The tensor must be present.
  Part Take(const std::string& name, Types types);
  Part Take(const std::string& name, Types types, const Shape& shape);
  // For one that `owner`, which is present, cannot do without.
  void Require(const std::string& name, const std::string& owner) const;

  [[noreturn]] void Refuse(const std::string& name, std::string_view problem) const;

  std::vector<std::string> NeverTaken() const;

 private:
  struct Entry {
    const StoredTensor* tensor;
    size_t header;
    bool taken = false;
  };

  std::span<const FileHeader> headers_;
  size_t first_file_;
  std::unordered_map<std::string_view, Entry> entries_;
};

}  // namespace ringlet::model
