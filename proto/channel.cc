#include "proto/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

namespace ringlet::proto {

std::shared_ptr<grpc::Channel> DialCoordinator(const Contact& contact) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxRpcBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Otherwise a new channel would inherit the back-off of the one that failed before it.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingPeriodMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const auto credentials =
      contact.trusted_certificates.empty()
          ? grpc::InsecureChannelCredentials()
          : grpc::SslCredentials({.pem_root_certs = contact.trusted_certificates});
  return grpc::CreateCustomChannel("dns:///" + contact.address.ToString(), credentials, arguments);
}

void Authorize(grpc::ClientContext& call, const Contact& contact) {
  if (!contact.secret.empty()) call.AddMetadata("authorization", "Bearer " + contact.secret);
}

}  // namespace ringlet::proto
