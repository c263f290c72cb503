#pragma once

#include <memory>

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "proto/contact.h"

namespace ringlet::proto {

// Holds an assignment of any model, and a prompt of a million tokens.
inline constexpr int kMaxRpcBytes = 32 << 20;

// A call fails after one ping period and one timeout without a sign of life from the other end.
inline constexpr int kPingPeriodMs = 5'000;
inline constexpr int kPingTimeoutMs = 10'000;

// A direct connection to a coordinator, whatever proxy the environment names.
std::shared_ptr<grpc::Channel> DialCoordinator(const Contact& contact);

// Has the call show the contact's secret.
void Authorize(grpc::ClientContext& call, const Contact& contact);

}  // namespace ringlet::proto
