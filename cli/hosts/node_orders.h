#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/device.h"

// What `ringlet node` reads on its standard input, a line of JSON each: an order, and then beats.
// It ends when they do, so that nothing outlasts the command that started it.
namespace ringlet::cli {

inline constexpr auto kNodeBeatPeriod = std::chrono::milliseconds(250);
// For a first node that has lost its power, and so closes nothing.
inline constexpr auto kNodeSilenceLimit = std::chrono::seconds(30);

struct NodeOrder {
  // With no workers, a command to run. Otherwise more flags for each worker.
  std::vector<std::string> arguments;
  int workers = 0;
  std::string join;
  std::string cluster_token;
  DeviceType device = DeviceType::kAuto;
};

struct NodeBeat {
  std::vector<std::pair<uint64_t, int>> joined;  // A HostKey and a pid for each worker.
  bool restarts = false;                         // A worker that dies is to be replaced.
  int64_t rings = 0;                             // That have become ready.
};

uint64_t HostKey(std::string_view host_id);

std::string ToLine(const NodeOrder& order);
std::string ToLine(const NodeBeat& beat);
// These throw InputError.
NodeOrder ParseNodeOrder(std::string_view line);
NodeBeat ParseNodeBeat(std::string_view line);

}  // namespace ringlet::cli
