#include "worker/worker.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "core/actor.h"
#include "core/error.h"
#include "core/log.h"
#include "core/os/host.h"
#include "core/os/socket.h"
#include "model/hub/settings.h"
#include "worker/coordinator_stream.h"
#include "worker/device.h"
#include "worker/executor.h"

namespace ringlet::worker {
namespace {

constexpr int kMailboxCapacity = 64;
constexpr auto kRedialPeriod = std::chrono::milliseconds(500);
// For a stalled step to end, once its epoch is over.
constexpr auto kTimeToBreakOff = std::chrono::seconds(2);

std::string CheckedHost(const WorkerOptions& options) {
  const std::string host =
      options.host.empty() ? LocalAddressToward(options.coordinator.address) : options.host;
  std::string bound = BoundAddress(ListenTcp({host, 0})).host;
  if (bound == "0.0.0.0" || bound == "::") {
    throw InputError("Other workers cannot dial {}. Give --host one address, or leave it out.",
                     host);
  }
  return bound;
}

// Joins the control actor to the stream and the executor.
class Worker {
 public:
  explicit Worker(const WorkerOptions& options)
      : options_(options),
        gpu_(ResolveDevice(options.device) == DeviceType::kCuda
                 ? std::optional(kernels::FindGpu(options.gpu))
                 : std::nullopt),
        shard_(std::bind_front(&Worker::StorageFor, this), {options.model, options.engram_paths},
               telemetry_, gpu_ && gpu_->unified, OwnShardCache(options.shard_cache_bytes)),
        stream_(options.coordinator),
        control_(loop_, kMailboxCapacity, {}, [this](const Control::Effect& e) { Perform(e); }),
        executor_({std::bind_front(&Worker::BackendFor, this), CheckedHost(options),
                   std::bind_front(&Worker::Introduction, this), telemetry_, shard_, arena_,
                   PoolsMemory(), gpu_,
                   [this] {
                     return kernels::MakeCudaBackend(gpu_.value(), kernels::Activations::kMayRound);
                   },
                   [this] {
                     return transport::TlsMembership(stream_.tls().authority,
                                                     stream_.tls().identity);
                   }},
                  [this](Control::Report report) { control_.Send(std::move(report)); }) {
    loop_.OnTermination([this](int) { stop_.request_stop(); });
    // A beat that finds the mailbox full is not worth keeping.
    loop_.Every(proto::kHeartbeatPeriod, [this] { (void)control_.TrySend(telemetry_.Read()); });
  }

  ~Worker() { loop_.Stop(); }

  void Run() {
    const std::string address = options_.coordinator.address.ToString();
    for (bool announced = false; !stop_.stop_requested();) {
      const CoordinatorStream::Ending ending = stream_.Attend(
          Introduction(),
          [this](const proto::CoordinatorMessage& m) { return control_.TrySend(m); },
          stop_.get_token());
      if (stop_.stop_requested()) return;
      if (ending.refused) {
        throw InputError("The coordinator at {} refused this worker. {}", address, ending.cause);
      }
      if (ending.joined) control_.Send(Control::Disconnected{"The coordinator is gone."});
      if (!announced || ending.joined) {
        LogInfo("Waiting for a coordinator at {} ({}).", address, ending.cause);
      }
      announced = true;
      std::this_thread::sleep_for(kRedialPeriod);
    }
  }

 private:
  // Nothing short of a new process gets a thread out of a driver.
  void ExitIfStuck(const proto::Activity& activity) {
    const bool moved = std::exchange(progress_, activity.progress) != activity.progress;
    const auto count = [](Duration& time, bool goes_on) {
      time = goes_on ? time + proto::kHeartbeatPeriod : Duration{};
    };
    count(stalled_for_, activity.stepping && !moved);
    count(unassigned_for_, !assigned_);
    count(surveyed_for_, surveying_);
    const bool in_step = stalled_for_ >= stall_timeout_ && unassigned_for_ >= kTimeToBreakOff;
    if (!in_step && surveyed_for_ < std::max<Duration>(proto::kSurveyLimit, stall_timeout_)) return;
    LogWarning("Its work is stuck and cannot be broken off, so this worker exits. Start it again.");
    std::_Exit(1);
  }

  std::unique_ptr<kernels::Backend> StorageFor(bool on_gpu) const {
    if (!on_gpu) return MakeBackend(std::nullopt, 1, kernels::Activations::kF32);
    return kernels::MakeCudaBackend(gpu_.value(), kernels::Activations::kF32,
                                    {.scratch_bytes = kKiB});
  }

  std::unique_ptr<kernels::Backend> BackendFor(const proto::Assignment& assignment,
                                               kernels::Activations activations) const {
    if (!assignment.on_gpu) return MakeBackend(std::nullopt, assignment.threads, activations);
    RequireSoundKernels(*kernels::MakeCudaBackend(gpu_.value(), activations), activations);
    return kernels::MakeCudaBackend(*gpu_, activations);
  }

  bool PoolsMemory() const { return gpu_ && gpu_->unified && DriverPoolsMemory(); }

  std::optional<proto::Hello::Gpu> OfferGpu() const {
    if (!gpu_) return std::nullopt;
    int64_t free_bytes = 0;
    try {
      free_bytes = kernels::FindGpu(gpu_->index).free_bytes;
    } catch (const Error& error) {
      // After a kernel's fault, or the device's, CUDA fails every call for good.
      throw NeedsNewProcess("{}", error.what());
    }
    // CUDA does not count the page cache as free, though the system would give it up.
    const int64_t memory = gpu_->unified ? AvailableMemory() : free_bytes;
    return proto::Hello::Gpu{gpu_->name,
                             gpu_->id,
                             gpu_->arithmetic,
                             memory,
                             options_.device == DeviceType::kCuda,
                             gpu_->has_watchdog,
                             PoolsMemory()};
  }

  proto::Hello Introduction() const {
    return {.host_name = HostName(),
            .host_id = HostId(),
            .pid = getpid(),
            .cores = UsableCores(),
            .memory_bytes = AvailableMemory(),
            .arithmetic = MakeBackend(std::nullopt, 1, kernels::Activations::kF32)->arithmetic(),
            .threads = options_.threads,
            .gpu = OfferGpu(),
            .kept = shard_.Describe(),
            .process_id = process_id_,
            .stored = shard_.DescribeStored()};
  }

  void Perform(const Control::Effect& effect) {
    if (const auto* message = std::get_if<proto::WorkerMessage>(&effect)) {
      if (const auto* beat = std::get_if<proto::Heartbeat>(&message->body))
        ExitIfStuck(beat->activity);
      if (std::holds_alternative<transport::Node>(message->body)) surveying_ = false;
      return stream_.Send(*message);
    }
    const auto& order = std::get<Control::Order>(effect);
    surveying_ = std::holds_alternative<proto::Survey>(order);
    // One that never got as far as an assignment is the coordinator's to explain.
    if (const auto* assignment = std::get_if<proto::Assignment>(&order)) {
      assigned_ = true;
      stall_timeout_ = assignment->stall_timeout;
    }
    if (const auto* end = std::get_if<proto::EndEpoch>(&order);
        end != nullptr && std::exchange(assigned_, false)) {
      LogInfo("The epoch has ended. {}", end->cause);
    }
    executor_.Take(order);
  }

  const WorkerOptions& options_;
  const std::optional<kernels::Gpu> gpu_;
  const uint64_t process_id_ = RandomBits();
  std::stop_source stop_;
  Telemetry telemetry_;
  HeldShard shard_;
  transport::RegisteredArena arena_;
  // Only the control actor touches these.
  bool assigned_ = false;
  uint64_t progress_ = 0;
  bool surveying_ = false;
  Duration stall_timeout_ = proto::kSurveyLimit;  // Until an assignment says.
  Duration stalled_for_{};
  Duration unassigned_for_{};
  Duration surveyed_for_{};
  CoordinatorStream stream_;
  EventLoop loop_{1};
  Actor<Control> control_;
  Executor executor_;
};

}  // namespace

model::ShardCache OwnShardCache(int64_t limit_bytes) {
  const std::filesystem::path caches = model::hub::OwnCacheFolder();
  return model::ShardCache(caches.empty() ? caches : caches / "shards", limit_bytes);
}

void RunWorker(const WorkerOptions& options) {
  prctl(PR_SET_NAME, "ringlet");  // One that `serve` starts would be listed as "exe".
  Worker(options).Run();
}

}  // namespace ringlet::worker
