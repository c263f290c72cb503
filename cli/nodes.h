#pragma once

#include "cli/commands.h"

// `serve --nnodes`: every node runs the same command line, but for its --node-rank.
namespace ringlet::cli {

constexpr int WorkersOfNode(int node, int nodes, int workers) {
  return workers / nodes + (node < workers % nodes ? 1 : 0);
}

// What `serve` passes on to its workers.
std::vector<std::string> WorkerFlags(const ServeArguments& arguments);

// Of the ring's workers, those that this node starts.
int WorkersOfThisNode(const ServeArguments& arguments);

// Has the coordinator listen where the other nodes look for it, and checks the flags. Throws
// InputError.
void ListenForNodes(ServeArguments& arguments, bool host_given, bool port_given);

// For a node other than the first, which runs only its workers.
int JoinFirstNode(const ServeArguments& arguments);

}  // namespace ringlet::cli
