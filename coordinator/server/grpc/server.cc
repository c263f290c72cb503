#include "coordinator/server/grpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "coordinator/server/grpc/guard.h"
#include "core/error.h"
#include "proto/channel.h"

namespace ringlet::coordinator {
namespace {

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->private_key, tls->certificate_chain});
  return grpc::SslServerCredentials(options);
}

Address Dialable(Address address) {
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  return address;
}

}  // namespace

RpcServer StartRpcServer(const Address& address, const Security& security, grpc::Service& cluster,
                         grpc::Service* inference) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  RpcServer rpc{nullptr, address, Address{"127.0.0.1", 0}};
  builder.AddListeningPort(address.ToString(), CredentialsOf(security.tls), &rpc.address.port);
  if (security.tls && security.local_workers) {
    builder.AddListeningPort(rpc.local_address.ToString(), grpc::InsecureServerCredentials(),
                             &rpc.local_address.port);
  }
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> guards;
  if (!security.api_key.empty()) guards.push_back(MakeGuard(security.api_key));
  builder.experimental().SetInterceptorCreators(std::move(guards));
  // By default gRPC would share a port that is taken, and the two servers would split the callers.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, proto::kPingPeriodMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, proto::kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             proto::kPingPeriodMs / 2);
  builder.SetMaxReceiveMessageSize(proto::kMaxRpcBytes);
  builder.RegisterService(&cluster);
  if (inference != nullptr) builder.RegisterService(inference);
  rpc.server = builder.BuildAndStart();
  if (!rpc.server)
    throw InputError("Cannot listen on {}. Choose another port with --grpc-port.",
                     address.ToString());
  if (!security.tls) rpc.local_address = Dialable(rpc.address);
  return rpc;
}

}  // namespace ringlet::coordinator
