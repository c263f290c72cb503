#include "coordinator/membership/membership.h"

#include <algorithm>
#include <utility>

#include "coordinator/fabric/paths.h"
#include "coordinator/fabric/wirings.h"
#include "core/error.h"
#include "core/hash.h"
#include "proto/shard_digest.h"

namespace ringlet::coordinator {
namespace {

using Phase = ClusterView::Phase;

constexpr int kMaxFailedLoads = 3;
// Beyond a probe's own deadlines. It is for a worker that is stuck inside a driver.
constexpr auto kInspectionGrace = std::chrono::seconds(30);
// A dead worker's peers may report a broken link before its own stream is seen to close.
constexpr auto kPauseBetweenEpochs = std::chrono::seconds(1);
// For a ring, or a member of one, that has just proved unsuitable.
constexpr auto kRetryPeriod = std::chrono::seconds(10);
// For a load that reads nothing more. Network file systems can pause for minutes.
constexpr auto kLoadStallLimit = std::chrono::minutes(10);
// A ring that is lost sooner than this has not ended the outage before it.
constexpr auto kShortestRecovery = std::chrono::minutes(1);

}  // namespace

Membership::Membership(const RingOptions& options, Admitter admit, uint64_t seed, TimePoint now)
    : options_(options),
      seed_(seed),
      admit_(std::move(admit)),
      now_(now),
      roster_(options),
      next_attempt_(now) {}

std::vector<Membership::Effect> Membership::Apply(const Event& event) {
  const auto faults = faults_;
  std::visit([this](const auto& specific) { this->On(specific); }, event);
  CheckAhead();
  BeginEpochIfDue();
  if (!effects_.empty() || faults_ != faults || !std::holds_alternative<Tick>(event))
    effects_.emplace_back(View());
  return std::exchange(effects_, {});
}

ClusterView Membership::View() const {
  ClusterView view{.phase = phase_,
                   .epoch = epoch_,
                   .verdict = verdict_,
                   .admitted = admitted_,
                   .faults = faults_};
  if (phase_ == Phase::kProbing) view.reason = "The workers are probing their links.";
  if (phase_ == Phase::kLoading) view.reason = "The workers are loading the model.";
  if (checking()) {
    view.phase = Phase::kProbing;  // The plan is not final.
    view.admitted.reset();
    view.reason = "The nodes are checking their copies of the weights.";
  }
  if (phase_ == Phase::kWaiting) {
    view.reason =
        std::ssize(members_) < options_.workers
            ? fmt::format("{} of {} workers have joined.", members_.size(), options_.workers)
            : "The ring is about to form again.";
    if (const auto due = roster_.replan_due();
        due && now_ < *due && roster_.Shrinks(members_.size())) {
      view.reason += fmt::format(" After {:g} s, the model is planned anew on those that are left.",
                                 ToSeconds(options_.replan_after));
    }
  }
  if (phase_ != Phase::kServing && !last_failure_.empty())
    view.reason = last_failure_ + " " + view.reason;
  for (const auto& [worker, member] : members_) {
    view.workers.push_back({member.hello, view.admitted ? RankOf(worker) : std::nullopt,
                            member.heartbeat, member.ready, member.last_rank});
  }
  std::sort(view.workers.begin(), view.workers.end(), [](const auto& a, const auto& b) {
    return std::pair(a.rank.value_or(Rank{kMaxRanks}), a.hello.pid) <
           std::pair(b.rank.value_or(Rank{kMaxRanks}), b.hello.pid);
  });
  return view;
}

void Membership::On(const Heard& heard) {
  const auto& [worker, message] = heard;
  const auto* hello = std::get_if<proto::Hello>(&message.body);
  const auto member = members_.find(worker);
  if (member == members_.end()) {
    if (hello != nullptr) Join(worker, *hello);
    return;
  }
  member->second.last_heard = now_;
  if (const auto* heartbeat = std::get_if<proto::Heartbeat>(&message.body)) {
    if (heartbeat->activity.progress != member->second.heartbeat.activity.progress)
      member->second.last_progress = now_;
    member->second.heartbeat = *heartbeat;
  }
  if (hello != nullptr) {
    proto::Hello& known = member->second.hello;
    known.memory_bytes = hello->memory_bytes;
    known.kept = hello->kept;
    known.stored = hello->stored;
    if (known.gpu && hello->gpu) known.gpu->memory_bytes = hello->gpu->memory_bytes;
  }
  if (const auto* ready = std::get_if<proto::Ready>(&message.body))
    member->second.lacks_checkpoint = ready->lacks_checkpoint;
  if (message.epoch == proto::kNoEpoch && member->second.files == Member::Files::kHashing)
    return OnCheckedAhead(worker, message);
  if (message.epoch != epoch_ || !RankOf(worker)) return;
  if (const auto* failed = std::get_if<proto::Failed>(&message.body))
    return OnFailed(worker, *failed);
  if (const auto* ready = std::get_if<proto::Ready>(&message.body)) return OnReady(worker, *ready);
  if (phase_ != Phase::kProbing) return;
  const int node = Index(*RankOf(worker));
  if (const auto* survey = std::get_if<transport::Node>(&message.body))
    Inspect(inspection_->On(node, *survey));
  if (const auto* measured = std::get_if<transport::Measurement>(&message.body))
    Inspect(inspection_->On(node, *measured));
}

void Membership::On(const Left& left) {
  if (members_.contains(left.worker))
    Remove(left.worker, Fault::kDisconnected, "has disconnected.");
}

void Membership::On(const Tick& tick) {
  // If it is the coordinator that was held up, the workers' silence says nothing about them.
  const bool was_held_up = tick.now - now_ > options_.stall_timeout / 2;
  now_ = tick.now;
  if (was_held_up) {
    for (auto& [worker, member] : members_) member.last_heard = member.last_progress = now_;
    watchdog_.emplace(options_.stall_timeout, now_);
  }
  EvictSilent();
  if (phase_ == Phase::kServing) Watch();
  if (phase_ == Phase::kServing && now_ - serving_since_ >= kShortestRecovery)
    roster_.ForgetStrikes();
  if (phase_ == Phase::kServing && roster_.TryGrowing(members_, now_)) {
    EndEpoch("The ring pauses to take in another worker.");
    recovery_due_.reset();
    requests_wait_ = false;
    growing_ = true;
  }
  if (phase_ == Phase::kLoading) WatchLoads();
  if (suspect_ && now_ >= next_attempt_) ++faults_[*std::exchange(suspect_, std::nullopt)];
  if (requests_wait_ && now_ >= *recovery_due_) {
    requests_wait_ = false;
    effects_.emplace_back(
        RingOverdue{fmt::format("The ring has not recovered within {:g} s. {}",
                                ToSeconds(options_.recovery_timeout), View().reason)});
  }
  if (phase_ == Phase::kServing && context_due_ && now_ >= *context_due_) {
    context_due_.reset();
    longest_context_ = admitted_->plan.engine.max_model_len;
    effects_.emplace_back(ContextOverdue{});
  }
  if (was_held_up) answers_due_ = now_ + options_.link_timeout + kInspectionGrace;
  if (phase_ == Phase::kProbing && now_ > answers_due_) {
    OnFailed(ring_[inspection_->awaited_node()],
             {"It is stuck in a survey or a probe of its ports. Restart it."});
  }
}

void Membership::EvictSilent() {
  std::vector<WorkerId> silent;
  for (const auto& [worker, member] : members_) {
    if (now_ - member.last_heard >= options_.stall_timeout) silent.push_back(worker);
  }
  for (const WorkerId worker : silent) {
    Evict(worker, Fault::kSilent,
          fmt::format("has been silent for {:g} s.", ToSeconds(options_.stall_timeout)));
  }
}

void Membership::Evict(WorkerId worker, Fault fault, const std::string& what) {
  effects_.emplace_back(Dismiss{worker, "It " + what});
  Remove(worker, fault, what);
}

void Membership::WatchLoads() {
  Duration limit = kLoadStallLimit;
  // Requests that wait must have time left for another attempt.
  if (requests_wait_) limit = std::min(limit, options_.recovery_timeout / 4);
  limit = std::max(limit, options_.stall_timeout);
  const auto stuck = std::ranges::find_if(ring_, [&](WorkerId worker) {
    return !members_.at(worker).ready && now_ - members_.at(worker).last_progress >= limit;
  });
  if (stuck == ring_.end()) return;
  Evict(
      *stuck, Fault::kStuck,
      fmt::format("has loaded nothing for {:g} s. Check its disk and its GPU.", ToSeconds(limit)));
}

void Membership::Watch() {
  std::vector<Watchdog::Reading> readings;
  readings.reserve(ring_.size());
  for (const WorkerId worker : ring_) {
    readings.push_back({members_.at(worker).heartbeat.activity, members_.at(worker).last_heard});
  }
  const std::optional<Watchdog::Stall> stall = watchdog_->Check(now_, readings);
  if (!stall) return;
  const std::vector<WorkerId> ring = ring_;
  for (const Rank rank : stall->stuck) {
    Evict(ring[Index(rank)], Fault::kStuck,
          "is stuck in a step. If it was only slow, raise --stall-timeout.");
  }
  if (!stall->stuck.empty()) return;
  // Whoever is furthest behind misses something that was sent. The others wait for it.
  std::vector<Rank> waiting = stall->waiting;
  const auto activity = [&](Rank rank) { return readings[Index(rank)].activity; };
  std::ranges::stable_sort(waiting, {}, [&](Rank rank) { return activity(rank).exchange; });
  std::string cause = "A link has gone silent.";
  for (const Rank rank : waiting) {
    if (activity(rank).exchange != activity(waiting.front()).exchange) break;
    cause += fmt::format(" {} waits for rank {} in exchange {}.", NameOf(ring[Index(rank)]),
                         Index(*activity(rank).awaited), activity(rank).exchange);
  }
  Blame(ring[Index(waiting.front())], Fault::kLink);
  EndEpoch(cause);
}

void Membership::On(const RingBroken& broken) {
  if (broken.epoch == epoch_ && phase_ == Phase::kServing)
    EndEpoch(broken.cause, /*discard_weights=*/true);
}

void Membership::On(const Identified& identified) {
  if (!identified.failure.empty()) {
    effects_.emplace_back(GiveUp{identified.failure, identified.bad_input});
    return;
  }
  identified_ = true;
  if (checking() && AllReady()) AssignOrCheck();
}

void Membership::Join(WorkerId worker, proto::Hello hello) {
  if (options_.device == DeviceType::kCpu && hello.gpu && !hello.gpu->required) hello.gpu.reset();
  const std::string refusal = RefusalOf(hello, members_, options_);
  if (refusal.empty()) {
    hopeless_until_ = now_;
    members_[worker] = {std::move(hello), now_};
  } else {
    effects_.emplace_back(Dismiss{worker, refusal, /*permanent=*/true});
  }
}

void Membership::OnReady(WorkerId worker, const proto::Ready& ready) {
  if (phase_ != Phase::kLoading) return;
  if (checking()) {
    members_.at(worker).ready = ready;
    if (identified_ && AllReady()) AssignOrCheck();
    return;
  }
  if (ready.shard_digest != proto::ShardDigest(admitted_->assignments[Index(*RankOf(worker))])) {
    return OnFailed(
        worker, {"It holds another shard than the plan gives it. Run the same build on every node.",
                 /*permanent=*/true});
  }
  members_.at(worker).ready = ready;
  members_.at(worker).files = Member::Files::kHashed;
  if (!AllReady()) return;
  phase_ = Phase::kServing;
  check_ahead_ = admitted_->check_ahead;
  roster_.OnServing(ring_, members_, now_);
  watchdog_.emplace(options_.stall_timeout, now_);
  serving_since_ = now_;
  requests_wait_ = growing_ = false;
  failed_loads_ = 0;
  if (const int64_t context = admitted_->plan.engine.max_model_len; context >= longest_context_) {
    longest_context_ = context;
    context_due_.reset();
  } else if (!context_due_) {
    context_due_ = now_ + options_.recovery_timeout;
  }
  effects_.emplace_back(DescribeRing());
}

RingUp Membership::DescribeRing() const {
  RingUp up{epoch_, admitted_->plan.engine, ring_, admitted_->burst, options_.step_time};
  up.same_caches = admitted_->same_caches;
  up.processes.resize(ring_.size());
  for (size_t rank = 0; rank < ring_.size(); ++rank) {
    const auto& member = members_.at(ring_[rank]);
    const auto* work = std::get_if<proto::ModelWork>(&admitted_->assignments[rank].work);
    up.processes[work != nullptr ? Index(work->place) : rank] = member.hello.process_id;
    up.caches.push_back(member.ready->cache_id);
  }
  return up;
}

bool Membership::AllReady() const {
  return std::ranges::all_of(ring_, [&](WorkerId w) { return members_.at(w).ready.has_value(); });
}

void Membership::OnFailed(WorkerId worker, const proto::Failed& failed) {
  const std::string what = "has failed. " + failed.cause;
  if (failed.permanent) {
    effects_.emplace_back(Dismiss{worker, failed.cause, /*permanent=*/true});
    return Remove(worker, Fault::kFailed, what);
  }
  const std::string cause = NameOf(worker) + " " + what;
  if (phase_ != Phase::kServing && ++failed_loads_ >= kMaxFailedLoads) {
    if (!roster_.has_served()) effects_.emplace_back(GiveUp{cause});
    members_.at(worker).aside_until = now_ + kRetryPeriod;
  }
  Blame(worker, Fault::kFailed);
  EndEpoch(cause);
}

// So that no request waits for a hash when an idle worker is needed.
void Membership::CheckAhead() {
  if (!check_ahead_) return;
  for (auto& [worker, member] : members_) {
    if (member.files != Member::Files::kUnknown || RankOf(worker)) continue;
    member.files = Member::Files::kHashing;
    Tell& tell =
        std::get<Tell>(effects_.emplace_back(std::in_place_type<Tell>));  // As in EndEpoch.
    tell.worker = worker;
    tell.message.body = *check_ahead_;
  }
}

void Membership::OnCheckedAhead(WorkerId worker, const proto::WorkerMessage& answer) {
  if (std::holds_alternative<proto::Ready>(answer.body))
    members_.at(worker).files = Member::Files::kHashed;
  if (const auto* failed = std::get_if<proto::Failed>(&answer.body)) {
    // Unless that is permanent, it joins anew and tries again.
    effects_.emplace_back(Dismiss{worker, failed->cause, failed->permanent});
    Remove(worker, Fault::kFailed, "has failed. " + failed->cause);
  }
}

void Membership::BeginEpochIfDue() {
  if (phase_ != Phase::kWaiting || now_ < std::max(next_attempt_, hopeless_until_)) return;
  ring_ = roster_.Pick(members_, now_);
  if (ring_.empty()) return;
  for (const WorkerId worker : ring_) {
    Member& member = members_.at(worker);
    member.ready.reset();
    if (member.files == Member::Files::kHashing) member.files = Member::Files::kUnknown;
  }
  phase_ = Phase::kProbing;
  ++epoch_;
  // A dead cable is tried with one transport after another, so each try is shorter.
  Duration timeout = options_.link_timeout / 3;
  if (roster_.has_served()) timeout = std::min(timeout, options_.stall_timeout);  // Streams wait.
  inspection_ = Inspection(static_cast<int>(ring_.size()), options_.transport, Mix(seed_, epoch_),
                           {timeout, options_.traffic_class},
                           inspection_ ? inspection_->reordering_hosts() : std::set<std::string>());
  Inspect(inspection_->Start(options_.find_cables));
}

void Membership::Inspect(const Inspection::Orders& orders) {
  for (const auto& [node, order] : orders)
    effects_.emplace_back(Tell{ring_[node], {epoch_, order}});
  if (!orders.empty()) answers_due_ = now_ + options_.link_timeout + kInspectionGrace;
  if (!inspection_->finished()) return;
  verdict_ = std::make_shared<const FabricVerdict>(inspection_->report());
  verdict_->topology.usable() ? Admit() : OnPartition();
}

void Membership::OnPartition() {
  std::string cause = "The workers cannot all reach each other.";
  // Giving up shows the whole verdict. A ring that carries on has only this line to explain itself.
  for (const Finding& finding : verdict_->findings) {
    if (finding.code == "unreachable" || (roster_.has_served() && !finding.harmless))
      cause += " " + finding.ToString();
  }
  if (!roster_.has_served()) effects_.emplace_back(GiveUp{cause, /*bad_input=*/false, verdict_});
  const std::vector<int> islands = Islands(ring_.size(), verdict_->report.probes);
  std::vector<std::pair<int, int>> standing(ring_.size());  // Its size, then those that served.
  for (size_t node = 0; node < ring_.size(); ++node) {
    ++standing[islands[node]].first;
    standing[islands[node]].second += members_.at(ring_[node]).served ? 1 : 0;
  }
  const auto largest = std::ranges::max_element(standing) - standing.begin();
  for (size_t node = 0; node < ring_.size(); ++node) {
    if (islands[node] != largest) members_.at(ring_[node]).aside_until = now_ + kRetryPeriod;
  }
  EndEpoch(cause);
}

void Membership::Admit() {
  std::vector<WorkerId> by_rank;
  by_rank.reserve(ring_.size());
  for (const int node : verdict_->topology.order) by_rank.push_back(ring_[node]);
  ring_ = std::move(by_rank);
  AssignOrCheck();
}

void Membership::AssignOrCheck() {
  std::vector<proto::Hello> hellos;
  hellos.reserve(ring_.size());
  for (const WorkerId worker : ring_) hellos.push_back(members_.at(worker).hello);
  // Only the scheduler that filled a KV cache knows what is in it.
  for (proto::Hello& hello : hellos) {
    if (hello.kept && !roster_.has_served()) hello.kept->cache_pages = 0;
  }
  try {
    admitted_ = std::make_shared<const Admitted>(
        admit_(hellos, RingWirings(verdict_->report, verdict_->topology, Mix(seed_, epoch_),
                                   {options_.link_timeout, options_.traffic_class})));
  } catch (const InputError& error) {
    return OnMisfit(error.what());
  }
  if (roster_.has_served() && !CanBeSupplied()) {
    return OnMisfit(
        "None of its workers has the checkpoint, which their new shards need. Bring back one that "
        "has, or put it on another node and restart that worker.");
  }
  phase_ = Phase::kLoading;
  for (auto& [worker, member] : members_) {
    member.last_rank = RankOf(worker);
    member.last_progress = now_;
  }
  for (size_t rank = 0; rank < ring_.size(); ++rank) {
    members_.at(ring_[rank]).ready.reset();
    if (checking()) {
      effects_.emplace_back(Tell{ring_[rank], {epoch_, *admitted_->check_first}});
    } else {
      effects_.emplace_back(Tell{ring_[rank], {epoch_, admitted_->assignments[rank]}});
    }
  }
  if (checking()) effects_.emplace_back(Identify{});
}

// Asked before the workers give up the shards that they have.
bool Membership::CanBeSupplied() const {
  bool all_held = true;
  for (size_t rank = 0; rank < ring_.size(); ++rank) {
    const Member& member = members_.at(ring_[rank]);
    if (!member.lacks_checkpoint) return true;
    const uint64_t digest = proto::ShardDigest(admitted_->assignments[rank]);
    all_held &= (member.hello.kept && member.hello.kept->digest == digest) ||
                std::ranges::any_of(member.hello.stored, [&](const proto::StoredShard& stored) {
                  return stored.whole && stored.digest == digest;
                });
  }
  return all_held;
}

void Membership::OnMisfit(const std::string& cause) {
  if (!roster_.has_served()) {
    effects_.emplace_back(GiveUp{cause, /*bad_input=*/true});
    return EndEpoch("The model does not fit.");
  }
  // A ring that has served is not given up for one unsuitable newcomer.
  std::optional<WorkerId> newcomer;
  for (const WorkerId worker : ring_) {
    if (!members_.at(worker).served) newcomer = std::max(newcomer, std::optional(worker));
  }
  (newcomer ? members_.at(*newcomer).aside_until : hopeless_until_) = now_ + kRetryPeriod;
  EndEpoch(fmt::format("A ring of {} was tried. {}", ring_.size(), cause));
}

void Membership::EndEpoch(const std::string& cause, bool discard_weights) {
  for (const WorkerId worker : std::exchange(ring_, {})) {
    if (!members_.contains(worker)) continue;
    // In place: when it is moved, GCC 13 takes the other alternatives for uninitialised.
    Tell& tell = std::get<Tell>(effects_.emplace_back(std::in_place_type<Tell>));
    tell.worker = worker;
    tell.message.epoch = epoch_;
    tell.message.body = proto::EndEpoch{cause, discard_weights};
  }
  effects_.emplace_back(RingDown{cause});
  if (phase_ == Phase::kServing) roster_.OnLost(now_);
  if (std::exchange(growing_, false) || phase_ == Phase::kServing) {
    requests_wait_ = true;
    if (!recovery_due_ || now_ - serving_since_ >= kShortestRecovery)
      recovery_due_ = now_ + options_.recovery_timeout;
  }
  phase_ = Phase::kWaiting;
  admitted_.reset();
  last_failure_ = cause;
  next_attempt_ = now_ + kPauseBetweenEpochs;
}

void Membership::Remove(WorkerId worker, Fault fault, const std::string& what) {
  const std::string cause = NameOf(worker) + " " + what;
  // A dead worker's peers may have ended the epoch already, but this is the cause to name.
  const bool late = phase_ == Phase::kWaiting && now_ < next_attempt_;
  if (late || RankOf(worker)) Blame(worker, fault);
  members_.erase(worker);
  failed_loads_ = 0;
  if (RankOf(worker)) return EndEpoch(cause);
  if (late) last_failure_ += " " + cause;
}

void Membership::Blame(WorkerId worker, Fault fault) {
  const std::optional<Rank> rank = members_.at(worker).last_rank;
  if (!rank) return;
  if (fault != Fault::kLink) roster_.Strike(members_.at(worker).hello);
  if (suspect_ && suspect_->second != Fault::kFailed) ++faults_[*suspect_];
  suspect_.emplace(*rank, fault);
}

std::optional<Rank> Membership::RankOf(WorkerId worker) const {
  const auto found = std::find(ring_.begin(), ring_.end(), worker);
  if (found == ring_.end()) return std::nullopt;
  return Rank{static_cast<int>(found - ring_.begin())};
}

std::string Membership::NameOf(WorkerId worker) const {
  const proto::Hello& hello = members_.at(worker).hello;
  const std::optional<Rank> rank = members_.at(worker).last_rank;
  return fmt::format("{} ({}, pid {})", rank ? fmt::format("Rank {}", Index(*rank)) : "A worker",
                     hello.host_name, hello.pid);
}

}  // namespace ringlet::coordinator
