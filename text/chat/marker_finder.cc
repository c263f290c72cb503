#include "text/chat/marker_finder.h"

#include <algorithm>
#include <utility>

#include "core/check.h"

namespace ringlet::text {

size_t MarkerFinder::Search::After(size_t length, char byte) const {
  while (length > 0 && marker[length] != byte) length = fallback[length];
  return marker[length] == byte ? length + 1 : 0;
}

MarkerFinder::MarkerFinder(std::vector<std::string> markers) {
  for (std::string& marker : markers) {
    RINGLET_CHECK(!marker.empty());
    Search& search = searches_.emplace_back();
    search.marker = std::move(marker);
    search.fallback.resize(search.marker.size());
    for (size_t n = 2; n < search.marker.size(); ++n) {
      search.fallback[n] = search.After(search.fallback[n - 1], search.marker[n - 1]);
    }
  }
}

std::optional<size_t> MarkerFinder::Take(char byte, std::string& passed) {
  std::optional<size_t> found;
  size_t leader = 0;
  size_t keep = 0;
  for (size_t i = 0; i < searches_.size(); ++i) {
    Search& search = searches_[i];
    search.matched = search.After(search.matched, byte);
    if (search.matched == search.marker.size() &&
        (!found || search.matched > marker(*found).size())) {
      found = i;
    }
    if (search.matched > keep) {
      leader = i;
      keep = search.matched;
    }
  }
  if (found) keep = marker(*found).size();

  if (held_ > 0) passed.append(marker(leader_), 0, std::min(held_, held_ + 1 - keep));
  if (keep == 0) passed += byte;
  leader_ = leader;
  held_ = found ? 0 : keep;
  if (found) Flush();
  return found;
}

std::string MarkerFinder::Flush() {
  for (Search& search : searches_) search.matched = 0;
  return held_ == 0 ? std::string() : marker(leader_).substr(0, std::exchange(held_, 0));
}

}  // namespace ringlet::text
