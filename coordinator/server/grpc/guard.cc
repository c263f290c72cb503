#include "coordinator/server/grpc/guard.h"

#include "coordinator/server/security.h"

namespace ringlet::coordinator {
namespace {

namespace hooks = grpc::experimental;

class Check final : public hooks::Interceptor {
 public:
  Check(grpc::ServerContextBase& call, const std::string& api_key)
      : call_(call), api_key_(api_key) {}

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            hooks::InterceptionHookPoints::POST_RECV_INITIAL_METADATA) &&
        !Shows(call_, api_key_)) {
      call_.TryCancel();
    }
    batch->Proceed();
  }

 private:
  grpc::ServerContextBase& call_;
  const std::string& api_key_;
};

class Guard final : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit Guard(std::string api_key) : api_key_(std::move(api_key)) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const std::string_view method = call->method() != nullptr ? call->method() : "";
    if (method.starts_with("/grpc.health.v1.") || method.starts_with("/ringlet.v1."))
      return nullptr;
    return new Check(*call->server_context(), api_key_);
  }

 private:
  std::string api_key_;
};

}  // namespace

bool Shows(const grpc::ServerContextBase& call, const std::string& secret) {
  const auto found = call.client_metadata().find("authorization");
  if (found == call.client_metadata().end()) return secret.empty();
  return Shows(std::string_view(found->second.data(), found->second.size()), secret);
}

std::unique_ptr<hooks::ServerInterceptorFactoryInterface> MakeGuard(std::string api_key) {
  return std::make_unique<Guard>(std::move(api_key));
}

}  // namespace ringlet::coordinator
