#pragma once

#include <atomic>
#include <memory>

#include <grpcpp/impl/service_type.h>

#include "coordinator/server/security.h"
#include "coordinator/switchboard.h"

namespace ringlet::coordinator {

class Frontend;

// The services of proto/ringlet/v1. The first takes any caller for a worker, so it belongs behind
// mutual TLS. The second tells any caller that it has come the wrong way.
std::unique_ptr<grpc::Service> MakeClusterService(Switchboard& switchboard);
std::unique_ptr<grpc::Service> MakeClosedClusterService();
// `open_calls` counts those that may take long, until gRPC has sent all of them.
std::unique_ptr<grpc::Service> MakeInferenceService(Frontend& frontend,
                                                    std::atomic<int>& open_calls, ApiKeys api_keys);

}  // namespace ringlet::coordinator
