// A cluster in one process: the real membership, planner, scheduler and executors, with ranks as
// threads. It leaves out gRPC, the front end and the measuring of links, which are most of what a
// small model costs to serve.
#include <unistd.h>

#include <future>
#include <iostream>

#include <nlohmann/json.hpp>

#include "coordinator/switchboard.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/host.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/worker/ring/taps.h"
#include "worker/executor.h"

namespace ringlet {
namespace {

using Json = nlohmann::json;

// A server would form another ring, which could hide the fault.
[[noreturn]] void Fail(const std::string& cause) {
  std::cerr << cause << '\n';
  std::_Exit(1);
}

template <class T>
T Choose(const std::map<std::string, T>& choices, const std::string& name) {
  if (!choices.contains(name)) throw InputError("ring_probe does not know '{}'.", name);
  return choices.at(name);
}

// tests/e2e/test_accuracy.py shows that these give the same bits here as in `ringlet serve`.
void ApplyFlag(const std::string& flag, const std::string& value, coordinator::RingOptions& ring,
               Taps& taps) {
  using coordinator::Placement;
  coordinator::PlanOptions& plan = ring.plan;
  if (flag == "--workers") {
    ring.workers = std::stoi(value);
  } else if (flag == "--threads") {
    ring.threads = std::stoi(value);
  } else if (flag == "--transport") {
    ring.transport = Choose<transport::Transport>({{"tcp", transport::Transport::kTcp}}, value);
  } else if (flag == "--expert-placement") {
    plan.placement = Choose<Placement>({{"whole", Placement::kWhole}}, value);
  } else if (flag == "--dtype") {
    plan.engine.wire = Choose<transport::Wire>({{"float32", transport::Wire::kF32}}, value);
  } else if (flag == "--kv-cache-dtype" && value == "fp8") {
    plan.engine.fp8_cache = true;
  } else if (flag == "--kv-cache-dtype") {
    plan.engine.cache_dtype = Choose<DType>({{"bf16", DType::kBf16}, {"f32", DType::kF32}}, value);
    plan.engine.trained_cache = false;
  } else if (flag == "--max-model-len") {
    plan.max_model_len = std::stoi(value);
  } else if (flag == "--max-num-seqs") {
    plan.engine.max_num_seqs = std::stoi(value);
  } else if (flag == "--max-num-batched-tokens") {
    plan.max_num_batched_tokens = std::stoi(value);
  } else if (flag == "--mtp") {
    plan.engine.speculation = {Speculation::Method::kMtp, std::stoi(value)};
  } else if (flag == "--plant") {
    taps.resets_state = Choose<bool>({{"reset-state", true}}, value);
  } else {
    throw InputError("ring_probe does not take {}.", flag);
  }
}

class ThreadWorker final : public coordinator::WorkerPort {
 public:
  ThreadWorker(coordinator::Switchboard& switchboard, Taps& taps)
      : switchboard_(switchboard), taps_(taps) {}

  void Join(coordinator::WorkerId id) {
    id_ = id;
    Send(Introduction());
  }

  void Tell(const proto::CoordinatorMessage& message) override {
    epoch_ = message.epoch;
    if (const auto* end = std::get_if<proto::EndEpoch>(&message.body)) Fail(end->cause);
    if (std::holds_alternative<proto::ProbeOrder>(message.body))
      return Send(transport::Measurement{.latency_seconds = 1e-6, .bytes_per_second = 1e10});
    executor_.Take(message.body);
  }
  void Dismiss(const std::string& cause, bool) override { Fail(cause); }

 private:
  static proto::Hello Introduction() {
    return {.host_name = HostName(),
            .host_id = HostId(),
            .pid = getpid(),
            .cores = UsableCores(),
            .memory_bytes = AvailableMemory(),
            .arithmetic = kernels::CpuBackend(1).arithmetic()};
  }
  std::unique_ptr<kernels::Backend> BackendFor(const proto::Assignment& assignment,
                                               kernels::Activations activations) {
    auto backend = std::make_unique<kernels::CpuBackend>(assignment.threads, activations);
    taps_.Attach(*backend);
    return backend;
  }

  void Send(worker::EpochWork::Answer answer) {
    if (!switchboard_.Receive(id_, {epoch_, std::move(answer)})) Fail("A mailbox is full.");
  }

  coordinator::Switchboard& switchboard_;
  Taps& taps_;
  coordinator::WorkerId id_{};
  std::atomic<proto::Epoch> epoch_ = 0;
  worker::Telemetry telemetry_;
  worker::HeldShard shard_{
      [this](bool) { return BackendFor({}, kernels::Activations::kF32); }, {}, telemetry_};
  transport::RegisteredArena arena_;
  worker::Executor executor_{{std::bind_front(&ThreadWorker::BackendFor, this), "127.0.0.1",
                              Introduction, telemetry_, shard_, arena_},
                             [this](worker::Control::Report done) { Send(std::move(done.body)); }};
};

// Gathers one answer, with the fields of `ringlet generate --json`.
class Client final : public coordinator::ClientPort {
 public:
  void Start(const coordinator::Started&) override {}
  void Reject(const coordinator::Rejection& rejection) override { Fail(rejection.cause); }
  void Deliver(const coordinator::Progress& progress) override {
    for (const coordinator::Outcome& scored : progress.scored)
      answer_["prompt_logprobs"].push_back(scored.token.logprob);
    for (const coordinator::Outcome& sampled : progress.sampled) {
      answer_["token_ids"].push_back(sampled.token.id);
      answer_["logprobs"].push_back(sampled.token.logprob);
    }
    if (progress.finish) finished_.set_value();
  }

  const Json& Wait() {
    finished_.get_future().wait();
    return answer_;
  }

 private:
  Json answer_ = {{"prompt_logprobs", Json::array()}};
  std::promise<void> finished_;
};

class ThreadCluster {
 public:
  // Returns once it serves.
  ThreadCluster(const coordinator::ServedModel& model, const coordinator::RingOptions& options,
                Taps& taps)
      : switchboard_(loop_, &model, options,
                     {[this](const coordinator::ClusterView& view) {
                        if (view.phase == coordinator::ClusterView::Phase::kServing)
                          std::call_once(once_, [this] { serving_.set_value(); });
                      },
                      [](const coordinator::Membership::GiveUp& why) { Fail(why.cause); }}) {
    for (int rank = 0; rank < options.workers; ++rank) {
      const auto worker = std::make_shared<ThreadWorker>(switchboard_, taps);
      worker->Join(ids_.emplace_back(switchboard_.Attach(worker)));
    }
    serving_.get_future().wait();
  }

  ~ThreadCluster() {
    loop_.Stop();
    for (const coordinator::WorkerId id : ids_) switchboard_.Detach(id);
  }

  Json Complete(const Json& asked) {
    const auto client = std::make_shared<Client>();
    const coordinator::RequestId id = switchboard_.scheduler().Open(client);
    switchboard_.scheduler().Submit({.id = id,
                                     .prompt = asked.at("prompt").get<std::vector<int32_t>>(),
                                     .sampling = {.temperature = asked.value("temperature", 1.0F),
                                                  .top_k = asked.value("top_k", 0),
                                                  .top_p = asked.value("top_p", 1.0F),
                                                  .min_p = asked.value("min_p", 0.0F),
                                                  .seed = asked.value("seed", uint64_t{0})},
                                     .max_tokens = asked.at("max_tokens").get<int64_t>(),
                                     .score_from = 1});
    return client->Wait();
  }

 private:
  std::once_flag once_;
  std::promise<void> serving_;
  std::vector<coordinator::WorkerId> ids_;
  EventLoop loop_{1};
  coordinator::Switchboard switchboard_;
};

int Probe(int argc, char** argv) {
  if (argc % 2 != 0) {
    std::cerr << "ring_probe FOLDER [FLAG VALUE]...   scores and completes each line of JSON on "
                 "stdin, in turn\n";
    return 2;
  }
  ConfigureLog("ring_probe", LogLevel::kWarning);
  // These workers send no heartbeats. The caller sets the deadline.
  coordinator::RingOptions options{.stall_timeout = std::chrono::hours(1)};
  Taps taps;
  for (int i = 2; i < argc; i += 2) ApplyFlag(argv[i], argv[i + 1], options, taps);
  const coordinator::ServedModel model = coordinator::ServedModel::Open(
      argv[1], "main", {.with_drafter = options.plan.engine.speculation.needs_drafter()});
  ThreadCluster cluster(model, options, taps);
  for (std::string line; std::getline(std::cin, line);) {
    Json answer = cluster.Complete(Json::parse(line));
    answer["guesses"] = taps.TakeGuesses();
    std::cout << answer << '\n' << std::flush;
  }
  return 0;
}

}  // namespace
}  // namespace ringlet

int main(int argc, char** argv) try {
  return ringlet::Probe(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
