#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/messages.h"

// Between the structs of messages.h and the payloads of cluster.proto.
namespace ringlet::proto {

std::string Serialize(const WorkerMessage& message);
std::string Serialize(const CoordinatorMessage& message);

// These throw InputError for bytes that no sender of ours could have made. A worker's strings go
// into reports, so what is not UTF-8 in them becomes U+FFFD.
WorkerMessage ParseWorkerMessage(std::string_view payload);
CoordinatorMessage ParseCoordinatorMessage(std::string_view payload);

// A hash of both messages' types. Builds that differ in it cannot read each other's payloads.
uint64_t MessageSchema();

}  // namespace ringlet::proto
