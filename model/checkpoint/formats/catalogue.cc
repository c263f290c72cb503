#include "model/checkpoint/formats/catalogue.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"

namespace ringlet::model {

Catalogue::Catalogue(std::span<const FileHeader> headers, size_t first_file)
    : headers_(headers), first_file_(first_file) {
  for (size_t i = 0; i < headers.size(); ++i) {
    for (const auto& [name, tensor] : headers[i].tensors) {
      const auto [entry, added] = entries_.emplace(name, Entry{&tensor, i});
      if (added) continue;
      throw InputError("{} is in both {} and {}. Download or export the checkpoint again.", name,
                       headers[entry->second.header].origin, headers[i].origin);
    }
  }
}

const StoredTensor* Catalogue::Peek(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.tensor;
}

std::string Catalogue::FirstOf(std::initializer_list<std::string> names) const {
  for (const std::string& name : names) {
    if (entries_.contains(name)) return name;
  }
  return "";
}

Part Catalogue::Take(const std::string& name, Types types) {
  Entry& entry = entries_.at(name);
  if (std::find(types.begin(), types.end(), entry.tensor->dtype) == types.end()) {
    Refuse(name, fmt::format("is stored as {}, but should be {}. Use a checkpoint in a format that "
                             "Ringlet reads.",
                             entry.tensor->dtype, fmt::join(types, " or ")));
  }
  entry.taken = true;
  return {name, first_file_ + entry.header, entry.tensor->offset, entry.tensor->bytes};
}

Part Catalogue::Take(const std::string& name, Types types, const Shape& shape) {
  Part part = Take(name, types);
  if (const Shape& stored = Peek(name)->shape; stored != shape) {
    Refuse(name, fmt::format("has shape [{}], but config.json implies [{}]. Check that the config "
                             "and the weights are of the same model.",
                             fmt::join(stored, ", "), fmt::join(shape, ", ")));
  }
  return part;
}

void Catalogue::Require(const std::string& name, const std::string& owner) const {
  if (entries_.contains(name)) return;
  Refuse(owner,
         fmt::format("cannot be read without {}, which no file holds. Download or export the "
                     "checkpoint again.",
                     name));
}

void Catalogue::Refuse(const std::string& name, std::string_view problem) const {
  throw InputError("{}: {} {}", headers_[entries_.at(name).header].origin, name, problem);
}

std::vector<std::string> Catalogue::NeverTaken() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (!entry.taken) names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace ringlet::model
