#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "coordinator/fabric/inspection.h"
#include "coordinator/membership/cluster_view.h"
#include "coordinator/membership/roster.h"
#include "coordinator/membership/watchdog.h"
#include "coordinator/ring_events.h"
#include "core/clock.h"

namespace ringlet::coordinator {

// Who has joined, and the life of the ring: wait, probe, admit, check, load, serve. No clock,
// socket or thread: time arrives in events, so any history replays.
class Membership {
 public:
  struct Heard {
    WorkerId worker;
    proto::WorkerMessage message;  // Not a step's result, which is the scheduler's.
  };
  struct Left {
    WorkerId worker;
  };
  struct Tick {
    TimePoint now;
  };
  // The end of what Identify began.
  struct Identified {
    std::string failure;  // Empty if the digests are now known.
    bool bad_input = false;
  };
  using Event = std::variant<Heard, Left, Tick, RingBroken, Identified>;

  struct Tell {
    WorkerId worker;
    proto::CoordinatorMessage message;
  };
  // Closes a worker's stream.
  struct Dismiss {
    WorkerId worker;
    std::string cause;
    bool permanent = false;
  };
  // The ring cannot be formed as it was asked for, and the coordinator should exit.
  struct GiveUp {
    std::string cause;
    bool bad_input = false;
    std::shared_ptr<const FabricVerdict> verdict;  // Set if the cabling is the cause.
  };
  // Has the coordinator hash its checkpoint, unless it has begun to.
  struct Identify {};
  using Effect = std::variant<Tell, Dismiss, Identify, RingUp, RingDown, RingOverdue,
                              ContextOverdue, ClusterView, GiveUp>;

  // AdmitForModel or AdmitForBench, with their first arguments bound.
  using Admitter = std::function<Admitted(std::span<const proto::Hello> workers,
                                          const std::vector<transport::Wiring>& wirings)>;

  // The epochs' keys are derived from `seed`.
  Membership(const RingOptions& options, Admitter admit, uint64_t seed, TimePoint now);

  [[nodiscard]] std::vector<Effect> Apply(const Event& event);
  ClusterView View() const;

 private:
  void On(const Heard& heard);
  void On(const Left& left);
  void On(const Tick& tick);
  void On(const RingBroken& broken);
  void On(const Identified& identified);
  void Join(WorkerId worker, proto::Hello hello);
  void OnReady(WorkerId worker, const proto::Ready& ready);
  void OnFailed(WorkerId worker, const proto::Failed& failed);

  void EvictSilent();
  void Evict(WorkerId worker, Fault fault, const std::string& what);
  void Watch();
  void WatchLoads();

  void CheckAhead();
  void OnCheckedAhead(WorkerId worker, const proto::WorkerMessage& answer);

  void BeginEpochIfDue();
  void Inspect(const Inspection::Orders& orders);
  void OnPartition();
  void Admit();
  void AssignOrCheck();
  bool checking() const { return admitted_ && admitted_->check_first; }
  bool AllReady() const;
  RingUp DescribeRing() const;
  bool CanBeSupplied() const;
  void OnMisfit(const std::string& cause);
  void EndEpoch(const std::string& cause, bool discard_weights = false);
  // `what` completes a sentence about the worker.
  void Remove(WorkerId worker, Fault fault, const std::string& what);
  void Blame(WorkerId worker, Fault fault);
  std::optional<Rank> RankOf(WorkerId worker) const;
  std::string NameOf(WorkerId worker) const;

  RingOptions options_;
  uint64_t seed_;
  Admitter admit_;
  TimePoint now_;
  Members members_;
  Roster roster_;

  ClusterView::Phase phase_ = ClusterView::Phase::kWaiting;
  proto::Epoch epoch_ = 0;
  std::vector<WorkerId> ring_;  // As the roster gave it while probing, and by rank from then on.
  std::optional<Inspection> inspection_;
  TimePoint answers_due_;
  std::shared_ptr<const FabricVerdict> verdict_;
  std::shared_ptr<const Admitted> admitted_;
  bool identified_ = false;
  std::optional<proto::CheckFiles> check_ahead_;  // Of the latest ring that served.
  std::string last_failure_;
  TimePoint next_attempt_;
  TimePoint hopeless_until_;                       // Unless a worker joins.
  std::optional<std::pair<Rank, Fault>> suspect_;  // Counted once no better cause can turn up.
  std::map<std::pair<Rank, Fault>, int64_t> faults_;
  std::optional<Watchdog> watchdog_;
  int failed_loads_ = 0;  // In a row, with the same members.
  TimePoint serving_since_;
  std::optional<TimePoint> recovery_due_;  // Of the latest outage.
  int64_t longest_context_ = 0;            // That an open request may have been given.
  std::optional<TimePoint> context_due_;   // Set while the ring has less.
  bool requests_wait_ = false;
  bool growing_ = false;  // The pause is no outage, unless the larger ring fails.

  std::vector<Effect> effects_;
};

}  // namespace ringlet::coordinator
