#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/membership/admission.h"
#include "coordinator/ring_events.h"
#include "core/clock.h"

namespace ringlet::coordinator {

struct Member {
  enum class Files { kUnknown, kHashing, kHashed };  // Its copy of the checkpoint.

  proto::Hello hello;
  TimePoint last_heard;
  proto::Heartbeat heartbeat;
  TimePoint last_progress;
  std::optional<proto::Ready> ready;
  std::optional<Rank> last_rank;
  bool served = false;    // It was in the latest ring that reached serving.
  TimePoint aside_until;  // It kept a ring from forming, so others are tried first.
  Files files = Files::kUnknown;
  bool lacks_checkpoint = false;  // As it has last said.
};
using Members = std::map<WorkerId, Member>;  // In the order of joining.

// Says why a worker may not join, or nothing.
std::string RefusalOf(const proto::Hello& hello, const Members& members,
                      const RingOptions& options);

// Which members form the next ring, and when. A ring is as large as was asked for, but one that has
// served may carry on smaller, and grows again when it can.
class Roster {
 public:
  explicit Roster(const RingOptions& options)
      : wanted_(options.workers), replan_after_(options.replan_after) {}

  bool has_served() const { return served_size_ > 0; }
  // Whether a ring of this size would be the first to do without a lost worker.
  bool Shrinks(size_t size) const { return size < served_size_; }
  // Unset unless requests are waiting for a lost worker's grace to run out.
  std::optional<TimePoint> replan_due() const { return replan_due_; }

  // Survivors keep their places. It is empty if it is better to wait.
  std::vector<WorkerId> Pick(const Members& members, TimePoint now);
  // While serving: whether to end the ring now, in order to take in more workers.
  bool TryGrowing(const Members& members, TimePoint now);

  void OnServing(std::span<const WorkerId> ring, Members& members, TimePoint now);
  void OnLost(TimePoint now) { replan_due_ = now + replan_after_; }

  // A process that has ended several rings is the last choice, even if it joins anew.
  void Strike(const proto::Hello& hello);
  void ForgetStrikes() { strikes_.clear(); }

 private:
  enum class Growth { kNone, kToTry, kTried };

  // The most suitable first, and no more than are wanted.
  std::vector<WorkerId> Candidates(const Members& members, TimePoint now) const;

  size_t wanted_;
  Duration replan_after_;
  size_t served_size_ = 0;
  std::optional<TimePoint> replan_due_;
  Growth growth_ = Growth::kNone;
  Duration growth_pause_{};
  TimePoint next_growth_;
  std::map<std::pair<std::string, int32_t>, int> strikes_;  // By host and process id.
};

}  // namespace ringlet::coordinator
