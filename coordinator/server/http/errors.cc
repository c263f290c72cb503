#include "coordinator/server/http/errors.h"

#include <array>

#include "coordinator/scheduler/context_full.h"
#include "coordinator/server/http/json_body.h"
#include "core/log.h"

namespace ringlet::coordinator {
namespace {

Json OpenAiError(int status, const std::string& cause, const std::string& field) {
  const char* type = status < 500 ? "invalid_request_error" : "server_error";
  Json error = {{"message", cause},
                {"type", status == 429 ? "rate_limit_error" : type},
                {"param", field.empty() ? Json() : Json(field)},
                {"code", status}};
  if (cause.starts_with(ContextFull::kOpening)) error["code"] = "context_length_exceeded";
  return Json::object({{"error", std::move(error)}});
}

Json AnthropicError(int status, const std::string& cause) {
  static const std::map<int, const char*> kTypes = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
      {503, "overloaded_error"}};
  // Claude Code compacts a conversation when it sees these words.
  const char* lead = cause.starts_with(ContextFull::kOpening) ? "prompt is too long: " : "";
  return {{"type", "error"},
          {"error",
           {{"type", kTypes.contains(status) ? kTypes.at(status) : "invalid_request_error"},
            {"message", lead + cause}}}};
}

HttpResponse InDialect(std::string_view path, int status, const std::string& cause,
                       const std::string& field) {
  return {status, Dump(path.starts_with(kMessagesPath) ? AnthropicError(status, cause)
                                                       : OpenAiError(status, cause, field))};
}

}  // namespace

HttpResponse ErrorResponse(std::string_view path, const Rejection& rejection) {
  // Clients retry 409, so an abort is told as a 410.
  constexpr std::array kStatuses = {400, 404, 503, 429, 410, 500};
  static_assert(kStatuses.size() == kRejectionNames.size());
  return InDialect(path, kStatuses.at(static_cast<size_t>(rejection.kind)), rejection.cause,
                   rejection.field);
}

HttpResponse RefuseRequest(std::string_view path, int status, const std::string& cause) {
  LogWarning("A request was refused with status {}. {}", status, cause);
  return InDialect(path, status, cause, {});
}

}  // namespace ringlet::coordinator
