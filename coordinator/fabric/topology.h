#pragma once

#include <string>
#include <vector>

#include "transport/fabric.h"

namespace ringlet::coordinator {

// The way that two nodes will talk.
struct ChosenLink {
  std::vector<transport::Probe> rails;  // They passed, and have the same nodes and transport.
  std::string
      fallback_reason;  // Why not a better transport; empty if there is none or it was not wanted.

  int a() const { return rails.front().a; }
  int b() const { return rails.front().b; }
  transport::Transport transport() const { return rails.front().transport; }
};

// The ring, as the probes show it.
struct Topology {
  enum class Shape { kMesh, kRing, kLine, kTree, kIslands };

  Shape shape = Shape::kMesh;
  std::vector<int> order;  // Nodes by rank: along the cables, whatever order they joined in.
  std::vector<ChosenLink> links;

  bool usable() const { return shape != Shape::kIslands; }
  // Null if the nodes have no link.
  const ChosenLink* Between(int a, int b) const;
};

std::string_view NameOf(Topology::Shape shape);

Topology DeriveTopology(const transport::FabricReport& report);

}  // namespace ringlet::coordinator
