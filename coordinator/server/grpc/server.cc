#include "coordinator/server/grpc/server.h"

#include <deque>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "coordinator/server/grpc/guard.h"
#include "coordinator/server/grpc/services.h"
#include "coordinator/server/grpc/shared_port.h"
#include "core/error.h"
#include "core/units.h"
#include "proto/channel.h"
#include "proto/cluster_tls.h"

namespace ringlet::coordinator {
namespace {

// For clients' messages that are still arriving, which only gRPC can count. Past it, gRPC cancels
// calls at random, so Intake keeps requests under it. It stops messages that are oversized.
constexpr size_t kMaxArrivingBytes = 256 * kMiB;

// A gRPC server that is handed its connections.
class FedServer {
 public:
  FedServer(const std::shared_ptr<grpc::ServerCredentials>& credentials,
            const std::function<void(grpc::ServerBuilder&)>& equip) {
    grpc::ServerBuilder builder;
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, proto::kPingPeriodMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, proto::kPingTimeoutMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               proto::kPingPeriodMs / 2);
    builder.SetMaxReceiveMessageSize(proto::kMaxRpcBytes);
    // gRPC 1.51 inflates a message whole before it looks at the size.
    for (const grpc_compression_algorithm algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
      builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
    equip(builder);
    server_ = builder.BuildAndStart();
    if (!server_) throw Error("gRPC cannot start a server. See its lines above.");
  }
  ~FedServer() { server_->Shutdown(std::chrono::system_clock::now()); }

  grpc::Server& server() { return *server_; }

  void Take(Descriptor socket) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket.Release();
    acceptor_->HandleNewConnection(&connection);
  }

 private:
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

std::shared_ptr<grpc::ServerCredentials> CredentialsForClients(
    const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->private_key, tls->certificate_chain});
  return grpc::SslServerCredentials(options);
}

std::shared_ptr<grpc::ServerCredentials> CredentialsForWorkers(const proto::ClusterTls& tls) {
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.authority;
  options.pem_key_cert_pairs.push_back({tls.identity.private_key, tls.identity.certificate_chain});
  return grpc::SslServerCredentials(options);
}

}  // namespace

class RpcServer::Parts {
 public:
  Parts(const Address& address, const Security& security, grpc::Service& cluster,
        grpc::Service* inference)
      : workers_(CredentialsForWorkers(proto::DeriveClusterTls(security.cluster_token)),
                 [&](grpc::ServerBuilder& builder) { builder.RegisterService(&cluster); }),
        clients_(CredentialsForClients(security.tls),
                 [&](grpc::ServerBuilder& builder) {
                   EquipForClients(builder, security.api_keys, inference);
                 }),
        port_(address, proto::kClusterName, [this](Descriptor socket, bool is_worker) {
          (is_worker ? workers_ : clients_).Take(std::move(socket));
        }) {
    for (const std::string& host : security.worker_hosts) {
      worker_ports_.emplace_back(Address{host, port_.address().port}, proto::kClusterName,
                                 [this](Descriptor socket, bool is_worker) {
                                   if (is_worker) workers_.Take(std::move(socket));
                                 });
    }
  }

  const Address& address() const { return port_.address(); }
  grpc::HealthCheckServiceInterface& health() { return *clients_.server().GetHealthCheckService(); }

 private:
  void EquipForClients(grpc::ServerBuilder& builder, const ApiKeys& api_keys,
                       grpc::Service* inference) {
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> guards;
    if (!api_keys.empty()) guards.push_back(MakeGuard(api_keys));
    builder.experimental().SetInterceptorCreators(std::move(guards));
    builder.SetResourceQuota(grpc::ResourceQuota("clients").Resize(kMaxArrivingBytes));
    // Or else the window of a stream that is not being read would grow to many megabytes.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.RegisterService(closed_cluster_.get());
    if (inference != nullptr) builder.RegisterService(inference);
  }

  std::unique_ptr<grpc::Service> closed_cluster_ = MakeClosedClusterService();
  FedServer workers_;
  FedServer clients_;
  SharedPort port_;  // Closed first, so that no connection is handed to a server that has stopped.
  std::deque<SharedPort> worker_ports_;
};

RpcServer::RpcServer(const Address& address, const Security& security, grpc::Service& cluster,
                     grpc::Service* inference) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  parts_ = std::make_unique<Parts>(address, security, cluster, inference);
}

RpcServer::~RpcServer() = default;

const Address& RpcServer::address() const { return parts_->address(); }

void RpcServer::SetHealth(const std::string& service, bool serving) {
  parts_->health().SetServingStatus(service, serving);
}

}  // namespace ringlet::coordinator
