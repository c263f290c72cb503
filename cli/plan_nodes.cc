#include "cli/plan_nodes.h"

#include <algorithm>

#include "core/error.h"
#include "core/os/host.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

int64_t CountWorkers(const PlanArguments& arguments) {
  const int64_t listed =
      std::max({std::ssize(arguments.nodes), std::ssize(arguments.memory),
                std::ssize(arguments.bandwidths), std::ssize(arguments.hosts) + 1});
  if (listed > kMaxRanks) {
    throw InputError("{} nodes are listed, and a ring has at most {}. List fewer.", listed,
                     kMaxRanks);
  }
  return arguments.workers.value_or(listed);
}

// A flag's value for each worker, or nothing if it was not given.
std::vector<std::string> ForEach(int64_t workers, std::string_view flag,
                                 std::vector<std::string> values) {
  if (values.size() == 1) values.resize(workers, std::string(values.front()));
  if (!values.empty() && std::ssize(values) != workers) {
    throw InputError("{} has {} values for {} workers. Give one value, or one for each.", flag,
                     values.size(), workers);
  }
  return values;
}

double ParseBandwidth(std::string_view text) {
  if (text.ends_with("/s")) text.remove_suffix(2);
  return static_cast<double>(ParseSize(text));
}

}  // namespace

PlanNodes ReadPlanNodes(const PlanArguments& arguments) {
  const int64_t workers = CountWorkers(arguments);
  PlanNodes nodes;
  for (const std::string& name : ForEach(workers, "--node", arguments.nodes)) {
    nodes.presets.push_back(coordinator::FindNodePreset(name));
  }
  for (const std::string& size : ForEach(workers, "--memory", arguments.memory)) {
    nodes.memory.push_back(ParseSize(size));
  }
  for (const std::string& rate : ForEach(workers, "--memory-bandwidth", arguments.bandwidths)) {
    nodes.bandwidths.push_back(ParseBandwidth(rate));
  }
  for (const coordinator::NodePreset& preset : nodes.presets) {
    // The coordinator keeps back as much of what a worker reports.
    if (arguments.memory.empty())
      nodes.memory.push_back(coordinator::GpuMemoryPerWorker(
          preset.memory_bytes, 1, arguments.options.gpu_memory_utilization));
    if (arguments.bandwidths.empty()) nodes.bandwidths.push_back(preset.bytes_per_second);
    nodes.links.switchless |= preset.switchless;
  }
  if (nodes.memory.empty()) {
    const int64_t here = DivideUp(workers, std::ssize(arguments.hosts) + 1);
    nodes.memory.assign(workers, coordinator::MemoryPerWorker(AvailableMemory(), here));
  }
  if (const auto microseconds = arguments.link_microseconds) {
    if (!(*microseconds >= 0 && *microseconds <= 1e6)) {
      throw InputError("--link-latency is {}. Give from 0 to 1000000 microseconds.", *microseconds);
    }
    nodes.links.hop_seconds = *microseconds / 1e6;
  }
  return nodes;
}

}  // namespace ringlet::cli
