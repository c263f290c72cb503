#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "core/error.h"
#include "kernels/cuda/gpu.h"
#include "proto/messages.h"
#include "worker/collective/ring.h"
#include "worker/held_shard.h"
#include "worker/sharing/slice_server.h"
#include "worker/step_pipeline.h"
#include "worker/tuning/election.h"

namespace ringlet::worker {

// A failure that would recur in every epoch of this process, and need not in another process.
class NeedsNewProcess : public Error {
 public:
  using Error::Error;
};

struct WorkerSetup {
  std::function<std::unique_ptr<kernels::Backend>(const proto::Assignment&, kernels::Activations)>
      make_backend;
  std::string host;  // Where other workers reach this one.
  std::function<proto::Hello()> introduce;
  Telemetry& telemetry;
  HeldShard& shard;
  transport::RegisteredArena& arena;
  bool driver_pools_memory = false;  // As in Node.
  std::optional<kernels::Gpu> gpu;
  // For trials of the candidates. It is on that GPU, and may round.
  std::function<std::unique_ptr<kernels::Backend>()> make_trial_backend;
  // For passing weights to other workers. Without it, each has to have its own copy.
  std::function<transport::TlsMembership()> membership;
};

// All that a worker holds for one epoch alone, and its answer to each order. Failures throw.
class EpochWork {
 public:
  using Answer = decltype(proto::WorkerMessage::body);

  EpochWork(const WorkerSetup& setup, const transport::AbortSignal& abort, std::stop_token stop)
      : setup_(setup), abort_(abort), stop_(std::move(stop)), listeners_(setup.host) {}
  ~EpochWork();

  // A step is only taken, and Advance then answers it.
  std::optional<Answer> Do(proto::CoordinatorMessage::Body order);
  bool has_steps() const { return steps_ && !steps_->idle(); }
  // The oldest step's result, unless `interrupted` says first that there is another order.
  std::optional<Answer> Advance(FunctionRef<bool()> interrupted);
  // Null until the model is loaded.
  const ModelRunner* runner() const { return runner_.get(); }
  // Of the step that was answered last, if the assignment asks for traces.
  std::optional<proto::StepTrace> TakeTrace() { return std::exchange(trace_, std::nullopt); }

 private:
  proto::Ready Begin(const proto::Assignment& assignment);
  // Returns what Ready says of NCCL.
  proto::Ready ChooseCollective(const proto::Assignment& assignment, transport::Wire float_wire);
  Collective& collective() const { return nccl_ ? *nccl_ : *ring_; }
  // Learns who has the checkpoint, and starts this rank's part in passing it round.
  HeldShard::Supply ArrangeSupply(const proto::Assignment& assignment, Stock stock);
  void Load(const proto::Assignment& assignment, const HeldShard::Supply& supply);
  void TryKernels(const proto::ModelWork& work, const ShardWeights& weights);
  void ElectKernels();
  void Trace(const Step& step);

  const WorkerSetup& setup_;
  const transport::AbortSignal& abort_;
  std::stop_token stop_;
  std::optional<transport::Listeners> listeners_;  // Closed once the links are up.
  std::optional<SliceServer> slice_server_;  // Has those until the first step, if it is needed.
  std::optional<SliceClient> slice_client_;
  std::string management_interface_;
  std::unique_ptr<kernels::Backend> backend_;
  std::optional<Tracer> tracer_;
  std::optional<proto::StepTrace> trace_;
  std::unique_ptr<Ring> ring_;
  std::unique_ptr<Collective> nccl_;
  std::unique_ptr<Collective> among_shards_;
  // It is held before the first step, which is the first time after loading that ranks meet.
  std::optional<Election> election_;
  std::unique_ptr<ModelRunner> runner_;
  std::optional<StepPipeline> steps_;
};

}  // namespace ringlet::worker
