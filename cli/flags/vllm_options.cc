#include "cli/flags/vllm_options.h"

#include <nlohmann/json.hpp>

namespace ringlet::cli {
namespace {

void AddJsonObject(CLI::App& app, const std::string& flag, std::string& text,
                   const std::string& help) {
  app.add_option(flag, text, help)->type_name("JSON")->check([](const std::string& given) {
    return nlohmann::json::parse(given, nullptr, /*allow_exceptions=*/false).is_object()
               ? ""
               : R"(Give a JSON object, as in '{"key": 1}', quotes and all)";
  });
}

}  // namespace

void AddConfigOverrides(CLI::App& app, ModelArguments& model) {
  AddJsonObject(app, "--hf-overrides", model.config_overrides,
                "A JSON object whose members replace those of config.json");
}

void AddServerDefaults(CLI::App& app, ServeArguments& serve) {
  AddJsonObject(app, "--default-chat-template-kwargs", serve.frontend.default_chat_template_kwargs,
                "A JSON object of the template's variables, which a request overrides");
  app.add_option("--generation-config", serve.model.generation.generation_config,
                 "Sampling defaults: auto for the model's, vllm for none, or a folder");
  AddJsonObject(app, "--override-generation-config", serve.model.generation.overrides,
                "A JSON object whose members replace those defaults");
  app.add_flag("--enable-log-requests,!--no-enable-log-requests", serve.frontend.log_requests,
               "Log each request's sizes and times, and never its text")
      ->default_str("");
  app.add_flag_function(
      "--disable-log-stats",
      [&serve](int64_t count) { serve.frontend.log_throughput = count <= 0; },
      "Log no line of throughput");
}

void AddNodes(CLI::App& app, NodeArguments& nodes) {
  app.add_option("--nnodes", nodes.count, "Nodes that each run this command, and share the workers")
      ->check(CLI::Range(1, kMaxRanks));
  app.add_option("--node-rank", nodes.rank, "Which of them this is; the first is the coordinator")
      ->check(CLI::Range(0, kMaxRanks - 1));
  app.add_option("--master-addr", nodes.master.host, "The first node's address");
  app.add_option("--master-port", nodes.master.port, "Its gRPC port, if there are several nodes")
      ->check(CLI::Range(1, 65535));
}

}  // namespace ringlet::cli
