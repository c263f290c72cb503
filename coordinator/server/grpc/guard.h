#pragma once

#include <memory>
#include <string>

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include "coordinator/server/security.h"

namespace ringlet::coordinator {

bool Shows(const grpc::ServerContextBase& call, const ApiKeys& api_keys);

// Cancels calls without the key to any service but health and our own, which refuse them with a
// reason. An interceptor cannot give one, but nothing else reaches gRPC's reflection service.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> MakeGuard(ApiKeys api_keys);

}  // namespace ringlet::coordinator
