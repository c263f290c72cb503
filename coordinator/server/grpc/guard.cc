#include "coordinator/server/grpc/guard.h"

#include "coordinator/server/security.h"

namespace ringlet::coordinator {
namespace {

namespace hooks = grpc::experimental;

class Check final : public hooks::Interceptor {
 public:
  Check(grpc::ServerContextBase& call, const ApiKeys& api_keys)
      : call_(call), api_keys_(api_keys) {}

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            hooks::InterceptionHookPoints::POST_RECV_INITIAL_METADATA) &&
        !Shows(call_, api_keys_)) {
      call_.TryCancel();
    }
    batch->Proceed();
  }

 private:
  grpc::ServerContextBase& call_;
  const ApiKeys& api_keys_;
};

class Guard final : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit Guard(ApiKeys api_keys) : api_keys_(std::move(api_keys)) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const std::string_view method = call->method() != nullptr ? call->method() : "";
    if (method.starts_with("/grpc.health.v1.") || method.starts_with("/ringlet.v1."))
      return nullptr;
    return new Check(*call->server_context(), api_keys_);
  }

 private:
  ApiKeys api_keys_;
};

}  // namespace

bool Shows(const grpc::ServerContextBase& call, const ApiKeys& api_keys) {
  const auto found = call.client_metadata().find("authorization");
  if (found == call.client_metadata().end()) return api_keys.empty();
  return Shows(std::string_view(found->second.data(), found->second.size()), api_keys);
}

std::unique_ptr<hooks::ServerInterceptorFactoryInterface> MakeGuard(ApiKeys api_keys) {
  return std::make_unique<Guard>(std::move(api_keys));
}

}  // namespace ringlet::coordinator
