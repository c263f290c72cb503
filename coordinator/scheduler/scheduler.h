#pragma once

#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "coordinator/ring_events.h"
#include "coordinator/scheduler/sequence.h"

namespace ringlet::coordinator {

struct SchedulerLoad {
  int64_t running = 0;
  int64_t waiting = 0;
  int64_t free_pages = 0;   // Those that only the prefix cache remembers count as free.
  int64_t preemptions = 0;  // So far.
  bool operator==(const SchedulerLoad&) const = default;
};

// Turns requests into steps: continuous batching, chunked prefill, prefix caching, and preemption
// of the youngest sequence, by recomputation, when the KV cache is full. It keeps kStepsInFlight
// steps queued, so that workers never wait for it. Requests outlast the ring, and are recomputed on
// the next. No clock, socket or thread.
class Scheduler {
 public:
  static constexpr size_t kMaxRequests = 1024;
  // A request gets a strike when a ring is lost during one of its steps. With two it runs alone, so
  // that one that crashes rings cannot take others with it. With four it fails.
  static constexpr int kStrikesToIsolate = 2;
  static constexpr int kStrikesToFail = 4;

  struct Cancel {
    RequestId id;
  };
  struct Answer {
    WorkerId worker;
    proto::Epoch epoch = 0;
    StepResult result;
  };
  // While paused, it sends no more steps. Those in flight complete as usual.
  struct Pause {
    bool paused = true;
  };
  using Event = std::variant<Request, Cancel, Answer, Pause, RingUp, RingDown, RingOverdue>;

  struct Dispatch {
    std::vector<WorkerId> ring;
    proto::CoordinatorMessage message;
  };
  // All that one event gave rise to, in order. It is the last effect, so that steps leave first.
  using Replies = std::vector<Reply>;
  using Effect = std::variant<Dispatch, RingBroken, SchedulerLoad, Replies>;

  explicit Scheduler(int64_t vocabulary) : vocabulary_(vocabulary) {}

  [[nodiscard]] std::vector<Effect> Apply(const Event& event);

 private:
  struct QueuedStep {
    struct Run {
      RequestId id;
      int64_t targets;
      bool sample;
      int32_t top_logprobs;
      int64_t end;
      int32_t max_drafts;
    };

    // Whether a rank's result has the lengths that the runs and its own acceptances call for.
    bool Fits(const StepResult& result) const;

    uint64_t number = 0;
    int32_t passes = 1;
    bool only_decodes = false;
    std::vector<Run> runs;
    std::map<WorkerId, StepResult> answers;
  };

  // A step that is being put together.
  struct NextStep {
    Step step;
    std::vector<Sequence*> sequences;  // One for each run.
    int64_t token_budget = 0;
    int64_t load = 0;              // The tokens that running sequences need, without drafts.
    int64_t spare_for_drafts = 0;  // The token budget less `load`.
    size_t penalties = 0;
  };

  void On(const Request& request);
  void On(const Cancel& cancel);
  void On(const Answer& answer);
  void On(const Pause& pause) { paused_ = pause.paused; }
  void On(const RingUp& up);
  void On(const RingDown& down);
  void On(const RingOverdue& overdue);

  std::optional<Rejection> Validate(const Request& request) const;
  void FitToContext(Sequence& sequence);
  void Fail(Sequence& sequence, Rejection::Kind kind, std::string cause);
  void Complete(const QueuedStep& step);
  void Record(Sequence& sequence, Progress progress);

  void QueueSteps();
  bool ReleaseIdle();
  void PreemptYoungest();
  bool TryStart(Sequence& sequence, const NextStep& next);
  int32_t AllowDrafts(Sequence& sequence, const NextStep& next);
  void AddRun(Sequence& sequence, NextStep& next);
  Sequence* IsolateSuspect();
  NextStep Compose();
  void ExtendToBurst(NextStep& next);
  bool QueueStep();

  int64_t vocabulary_;
  std::optional<RingUp> ring_;
  int64_t max_model_len_ = 0;  // Of the latest ring.
  // Set while requests are not to wait for a ring.
  std::optional<std::string> refusal_ =
      "The ring has not formed yet. Try again once it is serving.";
  std::map<RequestId, Sequence> sequences_;  // The oldest first.
  BlockPool slots_;
  KvCacheManager cache_;
  std::deque<QueuedStep> queued_;
  bool paused_ = false;
  uint64_t next_step_ = 1;
  int64_t preemptions_ = 0;
  SchedulerLoad reported_load_;
  std::vector<Effect> effects_;
  Replies replies_;
};

}  // namespace ringlet::coordinator
