#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace ringlet::text {

// Looks for any of several markers in text that arrives byte by byte. A byte takes amortised
// constant time for each marker, however long that is.
class MarkerFinder {
 public:
  // No marker is empty.
  explicit MarkerFinder(std::vector<std::string> markers);

  // Appends to `passed` the bytes that can no longer belong to a marker. Returns the index of the
  // longest marker that `byte` completes, and the finder is then as new.
  std::optional<size_t> Take(char byte, std::string& passed);

  // The bytes held back. The finder is then as new.
  std::string Flush();

  const std::string& marker(size_t index) const { return searches_[index].marker; }

 private:
  struct Search {
    std::string marker;
    std::vector<size_t> fallback;  // [n]: the longest proper border of the first n bytes.
    size_t matched = 0;

    size_t After(size_t length, char byte) const;
  };

  std::vector<Search> searches_;
  // What is held back is the start of a marker, so it needs no copy.
  size_t leader_ = 0;
  size_t held_ = 0;
};

}  // namespace ringlet::text
