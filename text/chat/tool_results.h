#pragma once

#include <nlohmann/json_fwd.hpp>

namespace ringlet::text {

// For formats that match a result to its call by place. Puts each run of results in the order of
// the last assistant's calls, and gives each the `name` of its tool, if all their ids are of those
// calls. Otherwise they stay in order, and one without a name gets that of the call in its place.
// The messages are as CheckMessage leaves them.
void MatchResultsToCalls(nlohmann::ordered_json& messages);

}  // namespace ringlet::text
