#include "cli/flags/command_line.h"

#include <functional>
#include <map>

#include "cli/commands.h"
#include "cli/flags/config_flag.h"
#include "cli/flags/describe.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/host_flags.h"
#include "cli/flags/options.h"
#include "cli/flags/replay_flags.h"
#include "cli/flags/vllm_options.h"
#include "cli/flags/web_flags.h"
#include "cli/nodes.h"
#include "coordinator/planner/node_presets.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/host.h"
#include "core/units.h"
#include "model/hub/hub.h"
#include "model/synth/synth.h"
#include "worker/worker.h"

namespace ringlet::cli {
namespace {

constexpr int kMaxThreads = 1024;

void AddModel(CLI::App& app, ModelArguments& model) {
  app.add_option("MODEL", model.name, "A folder, or a Hugging Face name")->required();
  app.add_option("--revision", model.revision, "A branch, tag or commit of a Hugging Face model");
}

void AddEngramPath(CLI::App& app, std::vector<std::string>& paths) {
  app.add_option("--engram-path", paths,
                 "Files or folders with the Engram tables, if the model lacks them")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
}

// For the commands that read the model, and do not just fetch it.
void AddModelToRun(CLI::App& app, ModelArguments& model) {
  AddModel(app, model);
  app.add_option("--model-variant", model.variant,
                 "For DeepSeek-V4.1, base or 1017; auto goes by the checkpoint's content");
  AddEngramPath(app, model.engram_paths);
  AddConfigOverrides(app, model);
}

void AddWorkers(CLI::App& app, int& workers) {
  app.add_option("--workers", workers, "Ranks in the ring: the tensor-parallel size")
      ->check(CLI::Range(1, kMaxRanks));
}

void AddPlanNodes(CLI::App& app, PlanArguments& plan) {
  AddOptional(app, "--workers", plan.workers, "Ranks in the ring [as many as are listed, or 1]")
      ->check(CLI::Range(1, kMaxRanks));
  AddHosts(app, plan.hosts, "Other machines, as `serve` has them. They are only counted");
  const auto add_list = [&](const char* flag, auto& values, const std::string& help) {
    app.add_option(flag, values, help)->delimiter(',')->default_str("");
  };
  add_list("--node", plan.nodes,
           "The kind of all nodes, or of each: " + coordinator::NodePresets());
  add_list("--memory", plan.memory,
           "For each worker, such as 121GiB or 96GB,96GB,48GB [90% of the node's, or a share of "
           "this machine's]");
  add_list("--memory-bandwidth", plan.bandwidths, "Of each worker, such as 273GB/s [the node's]");
  AddOptional(app, "--link-latency", plan.link_microseconds,
              "Microseconds for a token's activations to cross one link [10]");
}

void AddThreads(CLI::App& app, int& threads) {
  app.add_option("--threads", threads, "For each worker on a CPU; 0 shares out the host's cores")
      ->check(CLI::Range(0, kMaxThreads));
}

void AddDevice(CLI::App& app, DeviceType& device) {
  Choices<DeviceType> choices;
  for (const DeviceType each : kDevices) choices.emplace_back(NameOf(each), each);
  AddChoice<DeviceType>(app, "--device", choices,
                        "Where the kernels run; auto is a GPU if there is one",
                        [&device](DeviceType chosen) { device = chosen; });
}

void AddLinks(CLI::App& app, coordinator::RingOptions& ring) {
  using Wish = std::pair<std::optional<transport::Transport>, bool>;
  Choices<Wish> choices = {{"auto", {}}};
  for (const transport::Transport transport : transport::kTransports)
    choices.emplace_back(NameOf(transport), Wish{transport, false});
  choices.emplace_back("nccl", Wish{std::nullopt, true});
  AddChoice<Wish>(app, "--transport", choices, "auto takes the best that works",
                  [&ring](const Wish& wish) { std::tie(ring.transport, ring.nccl) = wish; });
  AddSeconds(app, "--link-timeout", ring.link_timeout, 1,
             "after which a link that moves nothing has failed");
  AddOptional(app, "--roce-traffic-class", ring.traffic_class,
              "4 x DSCP + 2, to reach a switch's lossless queue [106; NCCL's own for NCCL]")
      ->transform(CLI::Validator(ToDecimal, ""))
      ->check(CLI::Range(0, 255));
}

void AddRing(CLI::App& app, ServeArguments& serve) {
  AddModelToRun(app, serve.model);
  AddWorkers(app, serve.ring.workers);
  AddPlanOptions(app, serve.ring.plan);
  AddThreads(app, serve.ring.threads);
  AddDevice(app, serve.ring.device);
  AddLinks(app, serve.ring);
  app.add_option_function<int>(
         "--decode-burst", [&serve](int ms) { serve.ring.burst = std::chrono::milliseconds(ms); },
         "Multi-step decoding: milliseconds to decode for each message [100 if kernels take every "
         "core, or 0]")
      ->check(CLI::Range(0, 1000));
  app.add_option_function<int>(
         "--step-time", [&serve](int ms) { serve.ring.step_time = std::chrono::milliseconds(ms); },
         "Milliseconds that a step should take beside streams; 0 fills every step [250]")
      ->check(CLI::Range(0, 60000));
  app.add_option("--trace", serve.ring.trace_file,
                 "Write every rank's steps to this file, for Perfetto")
      ->type_name("FILE");
}

void AddAddress(CLI::App& app, Address& address, int lowest_port) {
  app.add_option("--host", address.host, "The coordinator's address");
  app.add_option("--grpc-port", address.port, "The coordinator's gRPC port")
      ->check(CLI::Range(lowest_port, 65535));
}

void AddFrontend(CLI::App& app, coordinator::FrontendOptions& frontend) {
  frontend.http_port = kDefaultHttpPort;
  frontend.drain_timeout = std::chrono::seconds(30);
  AddSeconds(app, "--drain-timeout", frontend.drain_timeout, 0,
             "that open requests get to finish after SIGTERM");
  AddOptional(app, "--port", frontend.http_port, "For HTTP: the API, the status page and /metrics")
      ->check(CLI::Range(0, 65535))
      ->default_str(std::to_string(kDefaultHttpPort));
  app.add_option("--served-model-name", frontend.model_names, "What clients call the model [MODEL]")
      ->default_str("");
  app.add_option("--chat-template", frontend.chat_template,
                 "A Jinja template, or a file with one [the checkpoint's]");
  app.add_option_function<std::string>(
         "--request-memory",
         [&frontend](const std::string& size) {
           frontend.request_memory = ParseSize(size);
           if (frontend.request_memory < 16 * kMiB)
             throw CLI::ValidationError("--request-memory", size + " is less than 16MiB");
         },
         "For all the bodies, tokens and answers that the coordinator holds")
      ->type_name("SIZE")
      ->default_str(fmt::format("{}GiB", coordinator::kDefaultRequestMemory / kGiB));
}

void AddSecret(CLI::App& app, SecretArguments& secret, const std::string& help,
               bool several = false) {
  const std::string flag = secret.flag;
  CLI::Option* file = AddOptional(app, flag + "-file", secret.file,
                                  fmt::format("Holds {} [${}]", help, secret.variable));
  file->excludes(app.add_option(flag, secret.texts, "The same, where `ps` can show it")
                     ->expected(1)
                     ->multi_option_policy(several ? CLI::MultiOptionPolicy::TakeAll
                                                   : CLI::MultiOptionPolicy::Throw)
                     ->allow_extra_args(false)
                     ->default_str(""));
}

void AddListenerCredentials(CLI::App& app, CredentialArguments& credentials) {
  AddSecret(app, credentials.cluster_token, "the token that workers must have");
  CLI::Option* certificate =
      AddOptional(app, "--ssl-certfile", credentials.certificate_file,
                  "A certificate chain in PEM, which turns on TLS for clients");
  AddOptional(app, "--ssl-keyfile", credentials.key_file, "Its private key [in the same file]")
      ->needs(certificate);
}

CLI::Option* AddTrust(CLI::App& app, CredentialArguments& credentials) {
  return AddOptional(app, "--ssl-ca-certs", credentials.trusted_file,
                     "Use TLS, and trust the certificates in this file")
      ->type_name("FILE");
}

void AddJson(CLI::App& app, bool& json) { app.add_flag("--json", json, "Print one JSON object"); }

void AddSampling(CLI::App& app, Completion& completion) {
  AddOptional(app, "--temperature", completion.temperature, "0 is greedy [the model's, or 1]");
  AddOptional(app, "--top-k", completion.top_k, "Sample from the k likeliest tokens; 0 keeps all");
  AddOptional(app, "--top-p", completion.top_p, "Nucleus sampling: the probability mass to keep");
  AddOptional(app, "--min-p", completion.min_p,
              "Drop tokens below this share of the top probability");
  AddOptional(app, "--seed", completion.seed, "Makes the sampling repeatable [a random one]")
      ->transform(CLI::Validator(ToDecimal, ""));
}

void AddCompletion(CLI::App& app, Completion& completion) {
  CLI::Option* text = AddOptional(app, "PROMPT", completion.text, "The text to complete");
  app.add_option("--token-ids", completion.token_ids, "The prompt as ids, separated by commas")
      ->delimiter(',')
      ->default_str("")
      ->transform(CLI::Validator(ToDecimal, ""))
      ->excludes(text);
  AddOptional(app, "--max-tokens", completion.max_tokens, "The most tokens to generate [256]");
  AddSampling(app, completion);
  app.add_flag("--ignore-eos", completion.ignore_eos, "Go on past the model's stop tokens");
  app.add_flag("--prompt-logprobs", completion.prompt_logprobs,
               "Give the prompt's logprobs too, for --json");
}

class CommandLine {
 public:
  CommandLine() {
    app_.formatter_fn([](const CLI::App* command, const std::string&, CLI::AppFormatMode) {
      return FormatHelp(Describe(*command));
    });
    app_.set_help_flag("-h,--help", "Show this help");
    app_.option_defaults()->always_capture_default();
    app_.set_version_flag("--version", "ringlet " + Version(), "Show the version");
    app_.require_subcommand(0, 1);
    AddDaemons();
    AddClients();
    AddMeasures();
    AddModelTools();
    AddDocuments();
  }

  int Run(int argc, char** argv) {
    std::vector<std::string> arguments(argv + 1, argv + argc);
    if (!arguments.empty() && (arguments[0] == "serve" || arguments[0] == "coordinator")) {
      const std::vector<std::string> own =
          vllm_.Translate({arguments.begin() + 1, arguments.end()});
      arguments.resize(1);
      arguments.insert(arguments.end(), own.begin(), own.end());
    }
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::Success& done) {
      return app_.exit(done);
    } catch (const CLI::ParseError& error) {
      vllm_.CheckRefused();
      throw InputError("{}", ExplainParseError(app_, error));
    }
    vllm_.CheckRefused();
    if (app_.get_subcommands().empty()) throw InputError("Give a command. See `ringlet --help`.");
    const CLI::App* chosen = app_.get_subcommands().front();
    ConfigureLog(chosen->get_name(), LogLevel::kInfo);
    vllm_.LogNeedless();
    return actions_.at(chosen->get_subcommands().empty() ? chosen
                                                         : chosen->get_subcommands().front())();
  }

 private:
  CLI::App& Add(const std::string& name, const std::string& help, std::function<int()> action) {
    CLI::App* command = app_.add_subcommand(name, help);
    actions_[command] = std::move(action);
    return *command;
  }

  void AddDaemons() {
    for (CLI::App* app : {&Add("serve", "Run a coordinator and its workers on this machine",
                               [this] {
                                 const CLI::App& given = *app_.get_subcommand("serve");
                                 CountHostsWorkers(given, serve_.hosts, serve_.ring.workers);
                                 ListenForNodes(serve_, given.count("--host") > 0,
                                                given.count("--grpc-port") > 0);
                                 return Serve(serve_, /*local_workers=*/true);
                               }),
                          &Add("coordinator", "Run a coordinator, and wait for workers to join",
                               [this] { return Serve(serve_, /*local_workers=*/false); })}) {
      AddRing(*app, serve_);
      AddAddress(*app, serve_.address, 0);
      AddFrontend(*app, serve_.frontend);
      AddSeconds(*app, "--recovery-timeout", serve_.ring.recovery_timeout, 0,
                 "that requests wait for a lost ring");
      AddSeconds(*app, "--stall-timeout", serve_.ring.stall_timeout, 3,
                 "after which a silent worker or a stalled step has failed");
      AddSeconds(*app, "--replan-after", serve_.ring.replan_after, 0,
                 "until the ring carries on without a lost worker, if the model fits");
      AddSecret(*app, serve_.credentials.api_key, "the key that clients must show",
                /*several=*/true);
      app->add_flag("--allow-unauthenticated", serve_.credentials.allow_unauthenticated,
                    "Listen beyond loopback without an API key");
      AddWebAccess(*app, serve_.credentials);
      AddListenerCredentials(*app, serve_.credentials);
      AddServerDefaults(*app, serve_);
      AddConfigFile(*app, &vllm_);
    }
    AddNodes(*app_.get_subcommand("serve"), serve_.nodes);
    AddHosts(*app_.get_subcommand("serve"), serve_.hosts,
             "Other machines to start workers on, over ssh");
    AddShardCacheSize(*app_.get_subcommand("serve"),
                      [this](int64_t bytes) { serve_.shard_cache_bytes = bytes; });
    Add("node", "What --hosts runs on each machine", RunNode).group("");

    CLI::App& worker = Add("worker", "Run one rank", [this] {
      worker_.coordinator = WorkerContact(Address::Parse(join_), worker_credentials_);
      worker::RunWorker(worker_);
      return 0;
    });
    worker.add_option("--join", join_, "The coordinator's gRPC address, HOST:PORT")->required();
    worker.add_option("--host", worker_.host,
                      "Where other workers reach this one [its address toward the coordinator]");
    worker.add_option("--model", worker_.model,
                      "Where this machine has the model [where the coordinator has it]");
    AddEngramPath(worker, worker_.engram_paths);
    AddShardCacheSize(worker, [this](int64_t bytes) { worker_.shard_cache_bytes = bytes; });
    AddThreads(worker, worker_.threads);
    AddDevice(worker, worker_.device);
    worker
        .add_option("--gpu", worker_.gpu,
                    "Which of the visible GPUs; numbers past the last wrap around")
        ->check(CLI::Range(0, kMaxRanks));
    AddSecret(worker, worker_credentials_.cluster_token, "the coordinator's cluster token");
    AddTrust(worker, worker_credentials_)->group("");  // Saved config files have it.
    AddConfigFile(worker);
  }

  void AddClients() {
    CLI::App& generate =
        Add("generate", "Stream a completion", [this] { return Generate(client_, completion_); });
    AddCompletion(generate, completion_);

    CLI::App& chat = Add("chat", "Talk to the model", [this] { return Chat(client_, chat_); });
    AddOptional(chat, "MESSAGE", chat_.message, "Answer this alone [each line of the input]");
    AddOptional(chat, "--system", chat_.system, "The system message");
    chat.add_flag_function(
        "--thinking,!--no-thinking", [this](int64_t count) { chat_.thinking = count > 0; },
        "Whether to reason first [as the model has it]");
    AddOptional(chat, "--max-tokens", chat_.settings.max_tokens, "The most tokens in an answer");
    AddSampling(chat, chat_.settings);
    chat.add_flag("--history,!--no-history", chat_.history,
                  "Save what is typed, in ~/.local/state/ringlet/chat_history [on]");

    CLI::App& perplexity = Add("perplexity", "Measure how well the model predicts a text",
                               [this] { return Perplexity(client_, perplexity_); });
    perplexity.add_option("FILE", perplexity_.file, "Text in UTF-8")->required();
    AddOptional(perplexity, "--window", perplexity_.window,
                "Tokens that are scored together [2048, or the context if that is less]")
        ->check(CLI::Range(int64_t{2}, kMaxTokens));
    AddOptional(perplexity, "--stride", perplexity_.stride,
                "From the start of one window to that of the next [the window]")
        ->check(CLI::Range(int64_t{1}, kMaxTokens));

    CLI::App& status = Add("status", "Show the ring", [this] { return Status(client_, watch_); });
    status.add_flag("--watch", watch_, "Show it anew every second, with what each rank is doing");
    for (CLI::App* app : {&generate, &chat, &perplexity, &status}) {
      AddAddress(*app, client_.address, 1);
      AddSecret(*app, client_.credentials.api_key, "the server's API key");
      AddTrust(*app, client_.credentials);
      AddConfigFile(*app);
      if (app != &chat) AddJson(*app, client_.json);
    }
  }

  void AddMeasures() {
    CLI::App& doctor =
        Add("doctor", "Check the cabling, as is done before loading a model", [this] {
          CountHostsWorkers(*app_.get_subcommand("doctor"), check_.hosts, check_.ring.workers);
          check_.local_workers |= check_.ring.workers == 1;
          return Doctor(check_, saved_report_);
        });
    AddRingCheck(doctor);
    AddHosts(doctor, check_.hosts, "Other machines to start workers on, over ssh");
    doctor.add_flag("--local", check_.local_workers, "Start the workers here, as is done for one");
    doctor.add_option("--from", saved_report_, "Diagnose a report that --json saved")
        ->type_name("FILE");
    doctor.add_flag("--suggest", check_.ring.find_cables,
                    "Find the cables, and print a netplan file for each node. Changes nothing");

    CLI::App& bench = Add("bench", "Measure a model's speed beside this machine's limits", [this] {
      if (serve_.model.name.empty())
        throw InputError("Give a MODEL, `collective` or `serve`. See `ringlet bench --help`.");
      return Bench(serve_, bench_);
    });
    AddRing(bench, serve_);
    bench.add_option("--rounds", bench_.rounds, "Measurements of each kind")
        ->check(CLI::Range(1, 1000));
    bench.add_option("--input-len", bench_.prompt_tokens, "Tokens to prefill")
        ->check(CLI::Range(1, 1 << 20));
    bench.add_option("--output-len", bench_.decode_tokens, "Tokens to decode")
        ->check(CLI::Range(2, 1 << 20));
    AddJson(bench, bench_.json);
    bench.get_option("MODEL")->required(false);
    AddBenchCollective(*bench.add_subcommand("collective", "Measure the all-reduce instead"));
    CLI::App& replay =
        *bench.add_subcommand("serve", "Replay agents' conversations against a running server");
    actions_[&replay] = [this] { return BenchServe(replay_); };
    AddReplayFlags(replay, replay_);
    AddSecret(replay, replay_.credentials.api_key, "the server's API key");
    AddJson(replay, replay_.json);

    CLI::App& qualify = Add("qualify", "Check and measure this machine, and write a receipt",
                            [this] { return Qualify(qualify_); });
    AddDevice(qualify, qualify_.device);
    qualify
        .add_option("--only", qualify_.parts,
                    "Some of the parts, separated by commas [all but slice]")
        ->delimiter(',')
        ->default_str("")
        ->check(CLI::IsMember(
            {"kernels", "speed", "shard", "models", "exact", "slice", "collectives"}));
    qualify.add_flag("--small", qualify_.small,
                     "Toy sizes for `speed`, `shard` and `slice`, as an emulator needs");
    AddKernels(qualify, qualify_.kernels);
    qualify.add_option("--receipt", qualify_.receipt, "The file to write")->type_name("FILE");
    AddHosts(qualify, qualify_.hosts, "Other machines to check too, over ssh");
    AddJson(qualify, qualify_.json);
  }

  void AddBenchCollective(CLI::App& app) {
    actions_[&app] = [this] {
      for (const std::string& size : sizes_) collective_.sizes.push_back(ParseSize(size));
      check_.local_workers = !external_workers_;
      return BenchCollective(check_, collective_);
    };
    AddRingCheck(app);
    app.add_flag("--external-workers", external_workers_,
                 "Wait for workers instead of starting them");
    app.add_option("--sizes", sizes_, "Bytes on the wire, separated by commas")->delimiter(',');
    app.add_option("--iterations", collective_.iterations, "At each size; fewer at large ones")
        ->check(CLI::Range(1, 1'000'000));
    AddChoice<transport::Wire>(app, "--wire",
                               {{"f32", transport::Wire::kF32}, {"bf16", transport::Wire::kBf16}},
                               "The type that values are sent in",
                               [this](transport::Wire wire) { collective_.wire = wire; });
  }

  void AddRingCheck(CLI::App& app) {
    AddWorkers(app, check_.ring.workers);
    AddDevice(app, check_.ring.device);
    AddLinks(app, check_.ring);
    AddAddress(app, check_.address, 0);
    AddListenerCredentials(app, check_.credentials);
    AddConfigFile(app);
    AddJson(app, check_.json);
  }

  void AddModelTools() {
    CLI::App& plan = Add("plan", "Show each rank's shard and memory, and whether the model fits",
                         [this] { return ShowPlan(plan_); });
    AddModelToRun(plan, plan_.model);
    AddPlanNodes(plan, plan_);
    AddPlanOptions(plan, plan_.options);
    AddJson(plan, plan_.json);
    AddConfigFile(plan, &vllm_, app_.get_subcommand("serve"));

    AddModel(Add("pull", "Download a model, and print its folder",
                 [this] {
                   const model::ModelRequest request{pull_.name, pull_.revision,
                                                     model::ModelFiles::kAll, true};
                   fmt::print("{}\n", model::ResolveModel(request).folder.string());
                   return 0;
                 }),
             pull_);

    CLI::App& cache = Add("cache", "List or delete the shards that came from other nodes",
                          [this] { return Cache(cache_); });
    AddCacheArguments(cache, cache_);
    AddJson(cache, cache_.json);

    CLI::App& synth = Add("synth", "Write a checkpoint with random weights", [this] {
      const int64_t bytes = model::WriteSyntheticModel(model::SynthPreset(preset_, synth_format_),
                                                       synth_seed_, synth_folder_);
      fmt::print("Wrote {} to {} ({}).\n", preset_, synth_folder_, FormatBytes(bytes));
      return 0;
    });
    synth.add_option("PRESET", preset_, model::SynthPresets())->required();
    synth.add_option("DIR", synth_folder_, "A new or empty folder")->required();
    synth.add_option("--format", synth_format_, model::SynthFormats() + " [the preset's own]");
    synth.add_option("--seed", synth_seed_, "Chooses the weights")
        ->transform(CLI::Validator(ToDecimal, ""));
  }

  void AddDocuments() {
    for (const auto& [name, help, format] :
         {std::tuple("completion", "Print the completion script for bash", &FormatBashCompletion),
          std::tuple("manual", "Print the man page", &FormatManPage)}) {
      Add(name, help, [this, write = format] {
        fmt::print("{}", write(Describe(app_)));
        return 0;
      });
    }
  }

  CLI::App app_{"Serves one mixture-of-experts model across any number of nodes.", "ringlet"};
  std::map<const CLI::App*, std::function<int()>> actions_;

  VllmFlags vllm_;
  ServeArguments serve_;
  BenchArguments bench_;
  ReplayArguments replay_;
  QualifyArguments qualify_;
  RingCheckArguments check_;
  std::string saved_report_;
  proto::CollectiveBench collective_{.iterations = 2000};
  std::vector<std::string> sizes_ = {"1KiB", "20KiB", "48KiB", "320KiB", "2MiB", "8MiB"};
  bool external_workers_ = false;
  worker::WorkerOptions worker_;
  std::string join_;
  CredentialArguments worker_credentials_;
  ClientArguments client_;
  Completion completion_{.max_tokens = 256};
  ChatArguments chat_;
  PerplexityArguments perplexity_;
  bool watch_ = false;
  PlanArguments plan_;
  ModelArguments pull_;
  CacheArguments cache_;
  std::string preset_;
  std::string synth_folder_;
  std::string synth_format_;
  uint64_t synth_seed_ = 0;
};

}  // namespace

int RunCommandLine(int argc, char** argv) { return CommandLine().Run(argc, argv); }

}  // namespace ringlet::cli
