#pragma once

#include "proto/messages.h"
#include "ringlet/v1/cluster.pb.h"

// Between the structs of messages.h and what gRPC carries.
namespace ringlet::proto {

v1::WorkerMessage Encode(const WorkerMessage& message);
v1::CoordinatorMessage Encode(const CoordinatorMessage& message);

// These throw InputError for a malformed message, and for a worker of another build.
WorkerMessage Decode(const v1::WorkerMessage& encoded);
CoordinatorMessage Decode(const v1::CoordinatorMessage& encoded);

}  // namespace ringlet::proto
