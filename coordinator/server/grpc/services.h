#pragma once

#include <atomic>
#include <memory>

#include <grpcpp/impl/service_type.h>

#include "coordinator/switchboard.h"

namespace ringlet::coordinator {

class Frontend;

// The services of proto/ringlet/v1.
std::unique_ptr<grpc::Service> MakeClusterService(Switchboard& switchboard,
                                                  std::string cluster_token);
// `open_calls` counts those that may take long, until gRPC has sent all of them.
std::unique_ptr<grpc::Service> MakeInferenceService(Frontend& frontend,
                                                    std::atomic<int>& open_calls,
                                                    std::string api_key);

}  // namespace ringlet::coordinator
