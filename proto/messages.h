#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/step.h"
#include "core/timeline.h"
#include "model/footprint.h"
#include "model/shard.h"
#include "text/grammar/token_table.h"
#include "transport/fabric.h"
#include "transport/wiring.h"

// What the coordinator and a worker say to each other, as plain values: the state machines on both
// sides see these, never gRPC. They are serialised by reflection, so they and the structs that they
// hold must stay aggregates without base classes.
namespace ringlet::proto {

// Raise it with any change to the arena, the schedules, the serializer or what a member means. A
// new member needs none: it changes MessageSchema, which keeps the builds apart too.
inline constexpr uint32_t kProtocolVersion = 12;

inline constexpr auto kHeartbeatPeriod = std::chrono::milliseconds(500);

// A worker that cannot answer a Survey in this time, or a longer stall timeout, exits.
inline constexpr auto kSurveyLimit = std::chrono::seconds(25);

// The most steps that a worker has been sent and has not answered.
inline constexpr int kStepsInFlight = 2;

// The most ports in a transport::Node, whether it is sent or saved.
inline constexpr size_t kMaxPorts = 64;

// The life of one ring. Any failure ends it, and messages from an older one are dropped.
using Epoch = int64_t;
inline constexpr Epoch kNoEpoch = 0;

// The weights and the KV cache that a worker has kept from an earlier epoch.
struct KeptShard {
  uint64_t digest = 0;  // See ShardDigest.
  int64_t bytes = 0;
  bool on_gpu = false;
  std::vector<int64_t> plan_memory;  // As its ModelWork had it.
  int64_t cache_pages = 0;           // As its engine had these three. 0 if it has no cache.
  int64_t max_num_seqs = 0;
  int64_t max_num_batched_tokens = 0;
};

// A shard of which a worker has all or part on its disk, from another node.
struct StoredShard {
  uint64_t digest = 0;
  uint64_t config_digest = 0;
  std::vector<int64_t> plan_memory;
  bool whole = false;
};

// Opens a stream, and comes again before each Node, since the free memory changes.
struct Hello {
  struct Gpu {
    std::string name;
    std::string id;  // Workers with the same one share its memory.
    std::string arithmetic;
    int64_t memory_bytes = 0;
    bool required = false;      // The worker will not use its CPU.
    bool has_watchdog = false;  // It drives a display.
    bool pools_memory = false;  // `memory_bytes` may leave out what the driver keeps for reuse.
  };

  std::string host_name;
  std::string host_id;
  int32_t pid = 0;
  int32_t cores = 1;  // Cores and memory are the host's, which its workers share.
  int64_t memory_bytes = 0;
  std::string arithmetic;
  int32_t threads = 0;     // The worker's own --threads, or 0.
  std::optional<Gpu> gpu;  // Once a worker has joined, it has one only if it will use it.
  std::optional<KeptShard> kept;
  uint64_t process_id = 0;  // Random, since a worker in a container always has the same pid.
  std::vector<StoredShard> stored;  // The last few that it has used.

  const std::string& arithmetic_in_use() const { return gpu ? gpu->arithmetic : arithmetic; }
};

struct LinkTotals {
  Rank peer{};
  int64_t sent_bytes = 0;
  int64_t errors = 0;
};

// Since the ring formed. All ranks route alike, so only the first reports it.
struct ExpertLoad {
  std::vector<int64_t> token_counts;  // By expert, over all layers.
  std::vector<float> imbalance;       // By layer: the busiest expert's tokens over the mean, or 0.
};

// Whether a worker's steps make progress.
struct Activity {
  uint64_t progress = 0;        // Changes with any sign of work.
  bool stepping = false;        // It owes the result of a step.
  std::optional<Rank> awaited;  // The peer whose data it is blocked on, if known.
  uint64_t exchange = 0;        // The sequence number of that data.
};

// Its totals are for the life of the process.
struct Heartbeat {
  int64_t peak_resident_bytes = 0;
  float loaded = 0;  // The share of its weights that the last load has put in place.
  int64_t resident_bytes = 0;
  double compute_seconds = 0;
  double wait_seconds = 0;  // For other ranks, within steps.
  std::vector<LinkTotals> links;
  ExpertLoad experts;
  Activity activity;
};

struct CollectiveTiming {
  int64_t bytes = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
};

// The links are up, and the shard is in memory or the benchmark has run.
struct Ready {
  std::vector<CollectiveTiming> timings;
  bool uses_nccl = false;
  std::string nccl_passed_over;  // Why not, if NCCL would have been faster.
  uint64_t shard_digest = 0;     // Of the weights that it will use.
  uint64_t cache_id = 0;         // Drawn when it allocated its KV cache.
  bool lacks_checkpoint = false;
};

// Follows each StepResult if the assignment asks for it, and answers no order.
struct StepTrace {
  Rank rank{};
  std::string host_name;
  std::string host_id;  // Workers with the same one have the same clock.
  TimePoint sent;
  uint64_t step = 0;
  int64_t sequences = 0;
  int64_t tokens = 0;
  std::vector<Span> spans;
};

struct Failed {
  std::string cause;
  bool permanent = false;  // This worker would fail in the same way in another epoch.
};

struct WorkerMessage {
  Epoch epoch = 0;  // Hello and Heartbeat belong to none.
  std::variant<Hello, Heartbeat, transport::Node, transport::Measurement, Ready, StepResult,
               StepTrace, Failed>
      body;
};

// Where a worker finds the coordinator's model.
struct ModelSource {
  std::string name;      // An absolute path, or a Hugging Face name.
  std::string revision;  // The commit, for a name.
  uint64_t config_digest = 0;
  // The SHA-256 of each of Checkpoint::files. Until they are known, `variant` is only the flag's.
  std::vector<std::string> file_digests;
  std::string variant = "auto";
  std::vector<std::string> engram_paths;  // Absolute.
  std::vector<int32_t> token_map;         // Engram's, so that workers need no tokenizer.
  text::TokenTable tokens;                // For the same reason.
  std::string config_overrides;           // As in CheckpointOptions.
};

// Has a worker hash its copy of the checkpoint, if any, while the coordinator hashes its own, so
// that the Assignment then finds both done. Answered with Ready. A worker that is in no
// ring gets it in kNoEpoch, and a Survey breaks that off.
struct CheckFiles {
  ModelSource model;
  bool with_drafter = false;
};

// Begins an epoch, and is answered with a Node.
struct Survey {
  uint64_t epoch_key = 0;
  bool find_cables = false;  // See SurveyCables.
};

// Answered with a Measurement.
struct ProbeOrder {
  transport::Wiring wiring;
};

struct ModelWork {
  ModelSource model;
  model::Shard shard;
  model::EngineConfig engine;
  // The shard's place in the plan. A worker keeps its shard when new cabling gives it another rank.
  Rank place{};
  // What the plan was made from. With this, a restarted coordinator can make the same shards.
  std::vector<int64_t> plan_memory;
};

// Checks an all-reduce of each size, then times it.
struct CollectiveBench {
  std::vector<int64_t> sizes;  // Bytes on the wire.
  int32_t iterations = 1;      // Fewer are run at large sizes.
  transport::Wire wire = transport::Wire::kF32;
};

// Whether to use NCCL in place of our own ring, which is made in any case.
struct NcclOrder {
  enum class Use { kNo, kTry, kRequired };

  Use use = Use::kNo;
  int32_t least_version = 0;
  std::map<std::string, std::string> settings;  // Environment variables.
  std::string passed_over;                      // As in Ready.
};

// Answered with Ready.
struct Assignment {
  transport::Wiring wiring;
  int32_t threads = 1;
  std::variant<ModelWork, CollectiveBench> work;
  bool on_gpu = false;
  NcclOrder nccl;
  Duration stall_timeout{};  // For how long a step may show no progress.
  bool trace = false;
  Duration wait_timeout =
      transport::Wiring().timeout;  // For a wait in which nothing moves, once the links are up.
};

struct EndEpoch {
  std::string cause;
  bool discard_weights = false;  // They may be damaged.
};

struct CoordinatorMessage {
  using Body = std::variant<Survey, ProbeOrder, CheckFiles, Assignment, Step, EndEpoch>;

  Epoch epoch = 0;
  Body body;
};

}  // namespace ringlet::proto
