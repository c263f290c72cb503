#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/credentials.h"
#include "coordinator/membership/admission.h"
#include "coordinator/server/frontend/options.h"
#include "core/os/address.h"
#include "model/generation_defaults.h"

// One function for each command. They return the exit status, or throw.
namespace ringlet::cli {

inline constexpr int kDefaultGrpcPort = 50051;
inline constexpr int kDefaultHttpPort = 8000;

struct ModelArguments {
  std::string name;
  std::string revision = "main";
  std::string variant = "auto";
  std::vector<std::string> engram_paths;
  std::string config_overrides;
  model::GenerationOptions generation;
};

struct NodeArguments {
  int count = 1;
  int rank = 0;
  Address master{"127.0.0.1", 29501};  // vLLM's default.
};

struct ServeArguments {
  ModelArguments model;
  coordinator::RingOptions ring;
  Address address{"127.0.0.1", kDefaultGrpcPort};
  coordinator::FrontendOptions frontend;
  CredentialArguments credentials;
  NodeArguments nodes;
  std::vector<std::string> hosts;  // Other machines, on which it starts workers over ssh.
  std::optional<int64_t> shard_cache_bytes;
};
int Serve(const ServeArguments& arguments, bool local_workers);

struct CacheArguments {
  std::string action = "list";
  std::vector<std::string> ids;
  std::vector<std::string> hosts;
  bool json = false;
};
int Cache(const CacheArguments& arguments);

int RunNode();

struct ClientArguments {
  Address address{"127.0.0.1", kDefaultGrpcPort};
  CredentialArguments credentials;
  bool json = false;

  proto::Contact contact() const { return ClientContact(address, credentials); }
};
int Status(const ClientArguments& arguments, bool watch);

struct Completion {
  std::optional<std::string> text;
  std::vector<int32_t> token_ids;  // Used if there is no text.
  std::optional<int32_t> max_tokens;
  std::optional<float> temperature;
  std::optional<int32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<uint64_t> seed;
  bool ignore_eos = false;
  bool prompt_logprobs = false;
};
int Generate(const ClientArguments& arguments, const Completion& completion);

struct ChatArguments {
  std::optional<std::string> message;  // Unset: a message from each line of standard input.
  std::optional<std::string> system;
  std::optional<bool> thinking;
  bool history = true;
  Completion settings;  // Its prompt is not used.
};
int Chat(const ClientArguments& client, const ChatArguments& arguments);

struct PerplexityArguments {
  std::string file;
  std::optional<int64_t> window;
  std::optional<int64_t> stride;
};
int Perplexity(const ClientArguments& client, const PerplexityArguments& arguments);

struct PlanArguments {
  ModelArguments model;
  std::optional<int> workers;
  std::vector<std::string> hosts;  // As `serve` has them. They are only counted.
  // Each list is empty, or has one value for all workers, or one for each.
  std::vector<std::string> nodes;
  std::vector<std::string> memory;
  std::vector<std::string> bandwidths;
  std::optional<double> link_microseconds;
  coordinator::PlanOptions options;
  bool json = false;
};
int ShowPlan(const PlanArguments& arguments);

struct BenchArguments {
  int rounds = 5;
  int prompt_tokens = 512;
  int decode_tokens = 64;
  bool json = false;
};
int Bench(const ServeArguments& serve, const BenchArguments& arguments);

struct ReplayArguments {
  std::string base_url = "http://127.0.0.1:8000/v1";
  std::string model;
  CredentialArguments credentials;
  int conversations = 8;
  int turns = 4;
  int input_words = 4096;
  int turn_words = 256;
  int output_tokens = 64;
  double short_interval_seconds = 5;
  int short_words = 16;
  int short_output_tokens = 8;
  uint64_t seed = 0;
  Duration timeout = std::chrono::hours(1);
  bool json = false;
};
int BenchServe(ReplayArguments arguments);

struct QualifyArguments {
  DeviceType device = DeviceType::kAuto;
  std::vector<std::string> parts;  // Empty: all but `slice`.
  bool small = false;
  std::string kernels = "auto";
  std::string receipt = "ringlet-receipt.json";
  std::vector<std::string> hosts;
  bool json = false;
};
int Qualify(const QualifyArguments& arguments);

// For a ring without a model.
struct RingCheckArguments {
  coordinator::RingOptions ring;
  Address address{"127.0.0.1", kDefaultGrpcPort};
  CredentialArguments credentials;
  std::vector<std::string> hosts;
  bool local_workers = false;
  bool json = false;
};
// Judges the report in `saved_report` if that is not empty, and otherwise makes one.
int Doctor(const RingCheckArguments& arguments, const std::string& saved_report);
int BenchCollective(const RingCheckArguments& arguments, const proto::CollectiveBench& bench);

}  // namespace ringlet::cli
