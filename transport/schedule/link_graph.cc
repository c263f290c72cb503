#include "transport/schedule/link_graph.h"

namespace ringlet::transport {

LinkGraph LinkGraph::Mesh(int ranks) {
  LinkGraph graph(ranks);
  for (int a = 0; a < ranks; ++a) {
    for (int b = 0; b < a; ++b) graph.Join(Rank{a}, Rank{b});
  }
  return graph;
}

LinkGraph LinkGraph::Ring(int ranks) {
  LinkGraph graph = Line(ranks);
  graph.Join(Rank{ranks - 1}, Rank{0});
  return graph;
}

LinkGraph LinkGraph::Line(int ranks) {
  LinkGraph graph(ranks);
  for (int a = 1; a < ranks; ++a) graph.Join(Rank{a - 1}, Rank{a});
  return graph;
}

void LinkGraph::Join(Rank a, Rank b) {
  linked_.at(Index(a)).set(Index(b));
  linked_.at(Index(b)).set(Index(a));
}

std::vector<Rank> LinkGraph::Neighbours(Rank rank) const {
  std::vector<Rank> neighbours;
  for (int distance = 1; distance < ranks(); ++distance) {
    const int other = (Index(rank) + distance) % ranks();
    if (linked_[Index(rank)][other]) neighbours.push_back(Rank{other});
  }
  return neighbours;
}

}  // namespace ringlet::transport
