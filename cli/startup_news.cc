#include "cli/startup_news.h"

#include "cli/output.h"
#include "core/log.h"
#include "core/os/host.h"

namespace ringlet::cli {
namespace {

const char* NewsOfTools(coordinator::ChatAbilities::Tools tools) {
  using enum coordinator::ChatAbilities::Tools;
  return tools == kNative    ? "understood, in the model's own syntax"
         : tools == kGeneric ? "understood, in a generic syntax that the model may not follow"
                             : "not understood, since the chat template refuses tools";
}

}  // namespace

void PrintStartupNews(const coordinator::Coordinator& coordinator, bool tls) {
  PrintNews(
      fmt::format("Listening on {}\n  That is the gRPC port, for workers, `ringlet chat` and "
                  "`ringlet status`.\n",
                  coordinator.address().ToString()));
  if (const std::optional<Address> http = coordinator.http_address()) {
    const char* scheme = tls ? "https" : "http";
    Address page = *http;
    if (page.host == "0.0.0.0" || page.host == "::") page.host = HostName();
    PrintNews(fmt::format(
        "The OpenAI API is at {0}://{1}/v1\n"
        "  That is the HTTP port, which also has Anthropic's API, /health and /metrics.\n"
        "The status page is at {0}://{2}/\n",
        scheme, http->ToString(), page.ToString()));
  }
  if (const std::string problem = coordinator.chat_problem(); !problem.empty())
    return LogWarning("Chats will be refused. {}", problem);
  const auto [tools, reasoning] = coordinator.chat_abilities();
  PrintNews(fmt::format(
      "Tool calls: {}.\nReasoning: {}.\n", NewsOfTools(tools),
      reasoning ? "understood, and returned apart from the answer" : "the chat format has none"));
}

}  // namespace ringlet::cli
