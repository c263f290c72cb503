#pragma once

#include <optional>
#include <span>
#include <vector>

#include "coordinator/planner/plan.h"
#include "core/device.h"
#include "proto/messages.h"

namespace ringlet::coordinator {

struct RingOptions {
  int workers = 1;
  int threads = 0;  // For each worker. 0 shares out its host's cores.
  DeviceType device = DeviceType::kAuto;
  std::optional<transport::Transport> transport;  // Unset: the best for each link.
  bool nccl = false;         // It was asked for by name. The links then only set it up.
  bool find_cables = false;  // As in Survey.
  Duration link_timeout = transport::Wiring().timeout;
  std::optional<int> traffic_class;                      // As in Wiring.
  Duration recovery_timeout = std::chrono::minutes(10);  // Requests wait this long for a lost ring.
  Duration stall_timeout =
      std::chrono::seconds(5);                      // For a silent worker, or a step that is stuck.
  Duration replan_after = std::chrono::minutes(1);  // Until a ring forms without a lost worker.
  PlanOptions plan;
  std::optional<Duration> burst;  // Unset: only if some host has no core to spare.
  Duration step_time = std::chrono::milliseconds(250);  // As in RingUp.
  std::string trace_file;                               // Empty: no trace.
};

// A ring that has passed every check that needs no weights.
struct Admitted {
  Plan plan;                                   // With no ranks if there is no model.
  std::vector<proto::Assignment> assignments;  // By rank.
  Duration burst{};                            // As in RingUp.
  // Set while the checkpoint's digests are unknown. The ring is admitted again once they are.
  std::optional<proto::CheckFiles> check_first;
  std::optional<proto::CheckFiles> check_ahead;  // For the workers that are in no ring.
  bool same_caches = false;                      // As in RingUp.
};

// What each of `workers` on one host may use, of the memory that is available there.
int64_t MemoryPerWorker(int64_t available_bytes, int64_t workers);
// The same for one GPU.
int64_t GpuMemoryPerWorker(int64_t free_bytes, int64_t workers, double utilization);

// Decides what each worker holds; `workers` and `wirings` are in rank order. Throws InputError if
// the model does not fit.
Admitted AdmitForModel(const model::ModelDescription& model, const proto::ModelSource& source,
                       const RingOptions& options, std::span<const proto::Hello> workers,
                       const std::vector<transport::Wiring>& wirings);

Admitted AdmitForBench(const proto::CollectiveBench& bench, const RingOptions& options,
                       std::span<const proto::Hello> workers,
                       const std::vector<transport::Wiring>& wirings);

}  // namespace ringlet::coordinator
