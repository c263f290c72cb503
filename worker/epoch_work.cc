#include "worker/epoch_work.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/log.h"
#include "core/os/file_stamp.h"
#include "core/os/host.h"
#include "model/hub/settings.h"
#include "transport/probe.h"
#include "transport/survey.h"
#include "worker/collective/among_shards.h"
#include "worker/collective/collective_bench.h"
#include "worker/collective/nccl_collective.h"
#include "worker/tuning/survey.h"

namespace ringlet::worker {
namespace {

// A trial that has begun runs to its end, so this leaves room within 20 s.
constexpr auto kTimeForTrials = std::chrono::seconds(15);

// One for each GPU, shard and workload. Another program or driver starts it anew.
VerdictFile VerdictFileFor(const kernels::Gpu& gpu, const kernels::Workload& workload,
                           const proto::ModelWork& work) {
  const std::filesystem::path caches = model::hub::OwnCacheFolder();
  const uint64_t name =
      MixText(MixText(Mix(workload.fingerprint, Index(work.place)), gpu.id), work.engine.kernels);
  const FileStamp program = FileStamp::Of(InputFile("/proc/self/exe").descriptor());
  return {caches.empty() ? caches : caches / fmt::format("kernels/{:016x}.json", name),
          fmt::format("{} {} {} driver {}", Version(), program.size, program.modified.count(),
                      gpu.driver_version)};
}

}  // namespace

EpochWork::~EpochWork() { setup_.telemetry.CountProcessorTime(false); }

std::optional<EpochWork::Answer> EpochWork::Do(proto::CoordinatorMessage::Body order) {
  if (auto* step = std::get_if<Step>(&order); step != nullptr && steps_) {
    slice_server_.reset();
    if (election_) ElectKernels();
    steps_->Add(std::move(*step));
    return std::nullopt;
  }
  if (!listeners_) throw Error("An order came out of turn. Please report this.");
  if (const auto* survey = std::get_if<proto::Survey>(&order)) {
    transport::Node node = transport::SurveyNode(*listeners_, setup_.arena);
    if (survey->find_cables) transport::SurveyCables(node, proto::kMaxPorts, abort_);
    node.driver_pools_memory = setup_.driver_pools_memory;
    management_interface_ = node.management.interface;
    return node;
  }
  if (const auto* probe = std::get_if<proto::ProbeOrder>(&order))
    return transport::ProbeLink(probe->wiring, *listeners_, setup_.arena, abort_);
  if (const auto* check = std::get_if<proto::CheckFiles>(&order))
    return setup_.shard.Prepare(*check, stop_);
  if (const auto* work = std::get_if<proto::Assignment>(&order)) return Begin(*work);
  throw Error("An order came out of turn. Please report this.");
}

proto::Ready EpochWork::Begin(const proto::Assignment& assignment) {
  const auto* model = std::get_if<proto::ModelWork>(&assignment.work);
  const auto* bench = std::get_if<proto::CollectiveBench>(&assignment.work);
  Ring::Options options{.float_wire = model != nullptr ? model->engine.wire : bench->wire,
                        .traffic = &setup_.telemetry.traffic(),
                        .wait_timeout = assignment.wait_timeout};
  setup_.shard.MakeRoomFor(assignment);
  const Stock stock = model != nullptr ? setup_.shard.StockFor(assignment) : Stock::kNothing;
  // The last epoch may have ended in a wait.
  setup_.telemetry.traffic().awaited = transport::Traffic::kNobody;
  backend_ = setup_.make_backend(assignment, options.float_wire == transport::Wire::kF32
                                                 ? kernels::Activations::kF32
                                                 : kernels::Activations::kMayRound);
  if (kernels::DeviceQueue* queue = backend_->queue())
    queue->OnProgress([this] { setup_.telemetry.MarkProgress(); });
  if (assignment.trace) options.timeline = &tracer_.emplace(*backend_).timeline();
  ring_ = std::make_unique<Ring>(*backend_, assignment.wiring, *listeners_, setup_.arena, options,
                                 abort_);
  proto::Ready ready = ChooseCollective(assignment, options.float_wire);
  const auto supply = model != nullptr ? ArrangeSupply(assignment, stock) : HeldShard::Supply();
  listeners_.reset();
  if (bench != nullptr) ready.timings = RunCollectiveBench(*bench, *backend_, collective());
  if (model == nullptr) return ready;
  Load(assignment, supply);
  slice_client_.reset();
  ready.shard_digest = setup_.shard.Describe()->digest;
  ready.cache_id = setup_.shard.cache_id();
  ready.lacks_checkpoint =
      !supply.own_copy && setup_.shard.StockFor(assignment) != Stock::kCheckpoint;
  return ready;
}

proto::Ready EpochWork::ChooseCollective(const proto::Assignment& assignment,
                                         transport::Wire float_wire) {
  proto::NcclOrder order = assignment.nccl;
  // NCCL might take a cable that reaches only one neighbour.
  if (!management_interface_.empty())
    order.settings.emplace("NCCL_SOCKET_IFNAME", "=" + management_interface_);
  if (backend_->queue() != nullptr)
    CheckSum(*backend_, *ring_);  // Its kernels are yet to be checked.
  if (order.use == proto::NcclOrder::Use::kNo) return {.nccl_passed_over = order.passed_over};
  if (order.use == proto::NcclOrder::Use::kRequired && !ConfigureNccl(order))
    throw NeedsNewProcess("NCCL was set up for other cabling.");
  NcclSetting setting{*backend_, order, assignment.wiring.timeout, assignment.wait_timeout, abort_};
  setting.float_wire = float_wire;
  auto [collective, failure] = StartNccl(setting, *ring_);
  if (!collective && order.use == proto::NcclOrder::Use::kRequired) {
    throw Error("NCCL cannot be used. {} Mend that, or choose another --transport.", failure);
  }
  nccl_ = std::move(collective);
  return {.uses_nccl = nccl_ != nullptr, .nccl_passed_over = failure};
}

HeldShard::Supply EpochWork::ArrangeSupply(const proto::Assignment& assignment, Stock stock) {
  const transport::Wiring& wiring = assignment.wiring;
  const SupplyRole role = RoleOf(wiring.self, CallRoll(stock, wiring, *backend_, *ring_));
  if (!role.needed || !setup_.membership) return {};
  const transport::TlsMembership membership = setup_.membership();
  if (role.source) {
    slice_server_.emplace(std::move(*listeners_), membership,
                          std::bind_front(&HeldShard::OpenChecked, &setup_.shard,
                                          std::get<proto::ModelWork>(assignment.work)));
    return {};
  }
  if (!role.upstream) return {.own_copy = false};
  const auto neighbour =
      std::ranges::find(wiring.peers, *role.upstream, &transport::Wiring::Peer::rank);
  slice_server_.emplace(std::move(*listeners_), membership, *neighbour);
  return {.own_copy = false, .neighbour = &slice_client_.emplace(*neighbour, membership, abort_)};
}

void EpochWork::Load(const proto::Assignment& assignment, const HeldShard::Supply& supply) {
  const auto& work = std::get<proto::ModelWork>(assignment.work);
  const ShardWeights& weights = setup_.shard.Provide(assignment, supply, abort_, stop_);
  if (assignment.on_gpu) TryKernels(work, weights);
  const auto pulse = [this] {
    setup_.telemetry.MarkProgress();
    abort_.Check();
  };
  among_shards_ =
      std::make_unique<AmongShards>(collective(), work.place, pulse, tracer_ ? &*tracer_ : nullptr);
  runner_ = std::make_unique<ModelRunner>(
      RankModel{*backend_, weights.model(), work.shard, work.engine, weights, work.model.token_map,
                pulse, &setup_.shard.pages(),
                std::make_shared<text::TokenTable>(work.model.tokens)},
      *among_shards_);
  steps_.emplace(StepPipeline::Setup{.runner = *runner_,
                                     .telemetry = setup_.telemetry,
                                     .abort = abort_,
                                     .tracer = tracer_ ? &*tracer_ : nullptr,
                                     .launches_ahead = backend_->queue() != nullptr && !tracer_,
                                     .counts_experts = ring_->rank() == Rank{0}});
  if (tracer_) tracer_->timeline().Take();  // It belongs to no step.
  setup_.telemetry.SetExpertTokenCounts({});
  setup_.telemetry.CountProcessorTime(backend_->queue() == nullptr);
}

// Exact mode and float32 always have the general kernels.
void EpochWork::TryKernels(const proto::ModelWork& work, const ShardWeights& weights) {
  if (work.engine.exact || work.engine.wire == transport::Wire::kF32) return;
  const TimePoint start = Clock::now();
  const kernels::Workload workload = SurveyWorkload(weights, work.shard, work.engine);
  election_.emplace(kernels::Tuning{setup_.make_trial_backend, workload,
                                    kernels::ParseKernelWishes(work.engine.kernels),
                                    start + kTimeForTrials, [this] { abort_.Check(); }},
                    VerdictFileFor(setup_.gpu.value(), workload, work), *backend_);
  LogInfo("Rank {} checked its kernels in {:.1f} s.", Index(ring_->rank()), SecondsSince(start));
}

void EpochWork::ElectKernels() {
  const kernels::KernelChoice choice = election_->Hold(collective());
  election_.reset();
  if (tracer_) tracer_->timeline().Take();
  LogInfo("Rank {} runs with --kernels {}", Index(ring_->rank()), ToString(choice));
}

std::optional<EpochWork::Answer> EpochWork::Advance(FunctionRef<bool()> interrupted) {
  std::optional<StepPipeline::Done> done = steps_->Advance(interrupted);
  if (!done) return std::nullopt;
  if (tracer_) Trace(done->step);
  return std::move(done->result);
}

void EpochWork::Trace(const Step& step) {
  static const std::string kHostName = HostName();
  static const std::string kHostId = HostId();
  trace_ = {ring_->rank(),  kHostName,
            kHostId,        Clock::now(),
            step.number,    std::ssize(step.runs),
            TokensOf(step), tracer_->timeline().Take()};
}

}  // namespace ringlet::worker
