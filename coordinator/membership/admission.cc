#include "coordinator/membership/admission.h"

#include <algorithm>
#include <cmath>

#include "coordinator/fabric/findings.h"
#include "coordinator/fabric/nccl_order.h"
#include "coordinator/planner/allotment.h"
#include "coordinator/planner/misfit.h"
#include "core/error.h"

namespace ringlet::coordinator {
namespace {

int32_t WorkersOnHost(const proto::Hello& worker, std::span<const proto::Hello> workers) {
  const auto beside = [&](const proto::Hello& other) { return other.host_id == worker.host_id; };
  return static_cast<int32_t>(std::count_if(workers.begin(), workers.end(), beside));
}

// What a worker needs on a GPU beside its plan: the CUDA context, CUDA graphs, the back end's
// scratch memory, and NCCL's buffers.
constexpr int64_t kGpuReserveBytes = 2 * kGiB;

// What the ring's workers have kept counts as free: it is used again, or freed first.
int64_t MemoryOf(const proto::Hello& worker, std::span<const proto::Hello> workers,
                 double gpu_utilization) {
  int64_t available = worker.gpu ? worker.gpu->memory_bytes : worker.memory_bytes;
  int64_t sharing = 0;
  for (const proto::Hello& other : workers) {
    if (other.host_id != worker.host_id || (worker.gpu && other.gpu->id != worker.gpu->id))
      continue;
    ++sharing;
    if (other.kept && other.kept->on_gpu == other.gpu.has_value()) available += other.kept->bytes;
  }
  return worker.gpu ? GpuMemoryPerWorker(available, sharing, gpu_utilization)
                    : MemoryPerWorker(available, sharing);
}

int64_t ShareOf(int64_t bytes, double share) {
  return std::llround(share * static_cast<double>(bytes));
}

// One GPU's watchdog limits every rank, so that none keeps that GPU waiting while it waits itself.
Duration WaitTimeoutFor(const RingOptions& options, std::span<const proto::Hello> workers) {
  const bool watched = std::ranges::any_of(
      workers, [](const proto::Hello& worker) { return worker.gpu && worker.gpu->has_watchdog; });
  return watched ? std::min<Duration>(options.link_timeout, kWaitUnderWatchdog)
                 : options.link_timeout;
}

bool UsesOnlySharedMemory(const transport::Wiring& wiring) {
  return std::ranges::all_of(wiring.peers, [](const transport::Wiring::Peer& peer) {
    return peer.transport == transport::Transport::kShm;
  });
}

// Empty, or a sentence after a space.
std::string NoteOnDriverPools(std::span<const proto::Hello> workers) {
  const auto pooling = std::ranges::find_if(
      workers, [](const proto::Hello& worker) { return worker.gpu && worker.gpu->pools_memory; });
  if (pooling == workers.end()) return "";
  return fmt::format(
      " Or the memory may be there: on {}, NVIDIA's driver keeps what earlier runs have freed. {}",
      pooling->host_name, kDriverPoolsFix);
}

proto::Assignment Assign(const RingOptions& options, std::span<const proto::Hello> workers,
                         std::span<const transport::Wiring> wirings, size_t rank,
                         int32_t asked_threads, decltype(proto::Assignment::work) work) {
  const proto::Hello& worker = workers[rank];
  const int32_t sharing = WorkersOnHost(worker, workers);
  // With a GPU, one thread enqueues and another moves bytes.
  const int32_t threads = worker.gpu          ? 2
                          : asked_threads > 0 ? asked_threads
                                              : std::max(1, worker.cores / sharing);
  proto::Assignment assignment{wirings[rank],
                               threads,
                               std::move(work),
                               worker.gpu.has_value(),
                               NcclOrderFor(options, workers, wirings, rank),
                               options.stall_timeout,
                               !options.trace_file.empty(),
                               WaitTimeoutFor(options, workers)};
  assignment.wiring.crowded = threads * sharing > worker.cores;
  return assignment;
}

// A step's messages cost 1 to 2 ms of CPU time. Without a spare core, that comes out of the
// kernels.
Duration BurstFor(std::span<const proto::Hello> workers,
                  std::span<const proto::Assignment> assignments) {
  for (size_t rank = 0; rank < workers.size(); ++rank) {
    const proto::Hello& worker = workers[rank];
    if (assignments[rank].threads * WorkersOnHost(worker, workers) >= worker.cores)
      return std::chrono::milliseconds(100);
  }
  return {};
}

}  // namespace

int64_t MemoryPerWorker(int64_t available_bytes, int64_t workers) {
  return ShareOf(available_bytes, kMemoryUtilization) / workers;
}

int64_t GpuMemoryPerWorker(int64_t free_bytes, int64_t workers, double utilization) {
  return std::clamp<int64_t>(free_bytes / workers - kGpuReserveBytes, 0,
                             ShareOf(free_bytes, utilization) / workers);
}

Admitted AdmitForModel(const model::ModelDescription& model, const proto::ModelSource& source,
                       const RingOptions& options, std::span<const proto::Hello> workers,
                       const std::vector<transport::Wiring>& wirings) {
  std::vector<int64_t> memory;
  for (const proto::Hello& worker : workers) {
    memory.push_back(MemoryOf(worker, workers, options.plan.gpu_memory_utilization));
  }
  PlanOptions asked = options.plan;
  asked.on_gpu = workers.front().gpu.has_value();
  asked.links_take_cores = !asked.on_gpu && std::ranges::all_of(wirings, UsesOnlySharedMemory);
  asked.driver_pools_memory = !NoteOnDriverPools(workers).empty();
  Allotment allotment = Allot(model, source, asked, workers, memory);
  Admitted admitted{std::move(allotment.plan)};
  const Plan& plan = admitted.plan;
  if (!plan.fits()) {
    const Remedies remedies = FindRemedies(model, asked, plan);
    throw InputError("{}{}", ExplainMisfit(asked, plan, remedies), NoteOnDriverPools(workers));
  }
  CheckCacheBytes(asked, plan);
  admitted.same_caches = HasSameCaches(model, plan);
  for (size_t rank = 0; rank < workers.size(); ++rank) {
    const proto::Hello& worker = workers[rank];
    admitted.assignments.push_back(Assign(
        options, workers, wirings, rank, worker.threads > 0 ? worker.threads : options.threads,
        proto::ModelWork{source, plan.ranks[rank].shard, plan.engine, allotment.places[rank],
                         allotment.plan_memory}));
  }
  admitted.burst = options.burst.value_or(BurstFor(workers, admitted.assignments));
  return admitted;
}

Admitted AdmitForBench(const proto::CollectiveBench& bench, const RingOptions& options,
                       std::span<const proto::Hello> workers,
                       const std::vector<transport::Wiring>& wirings) {
  Admitted admitted;
  for (size_t rank = 0; rank < workers.size(); ++rank) {
    admitted.assignments.push_back(Assign(options, workers, wirings, rank, 1, bench));
  }
  return admitted;
}

}  // namespace ringlet::coordinator
