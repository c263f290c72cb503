#pragma once

#include <memory>

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>

#include "coordinator/server/security.h"
#include "core/os/address.h"

namespace ringlet::coordinator {

struct RpcServer {
  std::unique_ptr<grpc::Server> server;
  Address address;
  Address local_address;  // For workers on this machine, without TLS.
};

// With health and reflection. `inference` may be null. Throws InputError if it cannot listen.
RpcServer StartRpcServer(const Address& address, const Security& security, grpc::Service& cluster,
                         grpc::Service* inference);

}  // namespace ringlet::coordinator
