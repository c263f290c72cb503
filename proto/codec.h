#pragma once

#include "proto/messages.h"
#include "ringlet/v1/cluster.pb.h"

namespace ringlet::proto {

v1::WorkerMessage Encode(const WorkerMessage& message);
v1::CoordinatorMessage Encode(const CoordinatorMessage& message);

// These throw Error for a message that has no body or that no sender of ours could have made.
WorkerMessage Decode(const v1::WorkerMessage& encoded);
CoordinatorMessage Decode(const v1::CoordinatorMessage& encoded);

}  // namespace ringlet::proto
