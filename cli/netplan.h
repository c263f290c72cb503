#pragma once

#include "cli/json_output.h"
#include "transport/fabric.h"

namespace ringlet::cli {

// `doctor --suggest`: prints each node's netplan file, or else why the cabling cannot be told. With
// a `json` report, it prints that with the member `suggestion` added. Returns the exit status.
int SuggestNetplan(const transport::FabricReport& report, Json json);

}  // namespace ringlet::cli
