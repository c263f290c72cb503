#include "cli/hosts/node_orders.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/hash.h"
#include "core/json_file.h"

namespace ringlet::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeOrder, arguments, workers, join, cluster_token, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeBeat, joined, restarts, rings)

namespace {

template <class T>
T ParseNodeLine(std::string_view line) try {
  return WithIntegers(nlohmann::json::parse(line)).get<T>();
} catch (const std::exception&) {
  throw InputError("`ringlet node` is run by --hosts, and takes no other input.");
}

}  // namespace

uint64_t HostKey(std::string_view host_id) { return MixText(0, host_id); }

std::string ToLine(const NodeOrder& order) { return nlohmann::json(order).dump() + "\n"; }
std::string ToLine(const NodeBeat& beat) { return nlohmann::json(beat).dump() + "\n"; }
NodeOrder ParseNodeOrder(std::string_view line) { return ParseNodeLine<NodeOrder>(line); }
NodeBeat ParseNodeBeat(std::string_view line) { return ParseNodeLine<NodeBeat>(line); }

}  // namespace ringlet::cli
