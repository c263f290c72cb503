#include "proto/envelope.h"

#include "core/error.h"
#include "core/os/host.h"
#include "proto/codec.h"

namespace ringlet::proto {
namespace {

void RequireOurBuild(const v1::Build& build) {
  if (build.protocol() != kProtocolVersion || build.version() != Version()) {
    throw InputError(
        "It is version {:.20} with protocol {}, and the coordinator is version {} with protocol "
        "{}. Run the same build on every node.",
        build.version(), build.protocol(), Version(), kProtocolVersion);
  }
  if (build.schema() != MessageSchema()) {
    throw InputError(
        "It is another build of version {} than the coordinator, with other settings or messages. "
        "Run the same build on every node.",
        Version());
  }
}

}  // namespace

v1::WorkerMessage Encode(const WorkerMessage& message) {
  v1::WorkerMessage encoded;
  encoded.set_payload(Serialize(message));
  if (std::holds_alternative<Hello>(message.body) ||
      std::holds_alternative<Heartbeat>(message.body)) {
    v1::Build* build = encoded.mutable_build();
    build->set_protocol(kProtocolVersion);
    build->set_version(Version());
    build->set_schema(MessageSchema());
  }
  return encoded;
}

v1::CoordinatorMessage Encode(const CoordinatorMessage& message) {
  v1::CoordinatorMessage encoded;
  encoded.set_payload(Serialize(message));
  return encoded;
}

WorkerMessage Decode(const v1::WorkerMessage& encoded) {
  if (encoded.has_build()) RequireOurBuild(encoded.build());
  WorkerMessage message = ParseWorkerMessage(encoded.payload());
  // No worker joins without having named its build.
  if (std::holds_alternative<Hello>(message.body)) RequireOurBuild(encoded.build());
  return message;
}

CoordinatorMessage Decode(const v1::CoordinatorMessage& encoded) {
  return ParseCoordinatorMessage(encoded.payload());
}

}  // namespace ringlet::proto
