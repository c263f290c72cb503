#pragma once

#include <bitset>
#include <vector>

#include "core/extent.h"

namespace ringlet::transport {

// Which ranks can reach each other directly.
class LinkGraph {
 public:
  explicit LinkGraph(int ranks) : linked_(ranks) {}

  static LinkGraph Mesh(int ranks);
  static LinkGraph Ring(int ranks);
  static LinkGraph Line(int ranks);

  int ranks() const { return static_cast<int>(linked_.size()); }
  void Join(Rank a, Rank b);

  // In ring order, starting after `rank`.
  std::vector<Rank> Neighbours(Rank rank) const;

 private:
  std::vector<std::bitset<kMaxRanks>> linked_;
};

}  // namespace ringlet::transport
