#pragma once

#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "coordinator/ring_events.h"
#include "coordinator/scheduler/step_composer.h"

namespace ringlet::coordinator {

struct SchedulerLoad {
  int64_t running = 0;
  int64_t waiting = 0;
  int64_t free_pages = 0;         // Those that only the prefix cache remembers count as free.
  int64_t preemptions = 0;        // So far.
  int64_t recomputed_tokens = 0;  // So far, after preemptions and lost rings.
  int64_t searches = 0;           // So far, of the prefix cache.
  bool operator==(const SchedulerLoad&) const = default;
};

// Turns requests into steps, and the ranks' results into replies. It keeps kStepsInFlight steps
// queued, so that workers never wait for it. Requests outlast the ring, and so does the KV cache if
// every worker keeps its part or can be given it. No clock, socket or thread.
class Scheduler {
 public:
  static constexpr size_t kMaxRequests = 1024;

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
  using Event =
      std::variant<Request, Cancel, Answer, Pause, RingUp, RingDown, RingOverdue, ContextOverdue>;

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
      std::optional<int64_t> end;  // Unset for a decode.
      int32_t max_drafts;
    };

    // Whether a rank's result has the lengths that the runs and its own acceptances call for.
    bool Fits(const StepResult& result) const;

    uint64_t number = 0;
    int32_t passes = 1;
    bool only_decodes = false;
    StepBudget::Load prompts;
    std::vector<Run> runs;
    std::map<WorkerId, StepResult> answers;
    bool hands_over = false;
  };

  void On(const Request& request);
  void On(const Cancel& cancel);
  void On(const Answer& answer);
  void On(const Pause& pause) { paused_ = pause.paused; }
  void On(const RingUp& up);
  void On(const RingDown& down);
  void On(const RingOverdue& overdue);
  void On(const ContextOverdue& overdue);

  std::optional<Rejection> Validate(const Request& request) const;
  void AdoptCaches();
  void JudgeSuspects(const RingUp& up);
  void Fail(Sequence& sequence, Rejection::Kind kind, std::string cause);
  void FailSlowConstraints(const QueuedStep& step);
  void Complete(const QueuedStep& step);
  void Record(Sequence& sequence, Progress progress);

  void QueueSteps();
  bool ReleaseIdle();
  bool QueueStep();

  int64_t vocabulary_;
  RingUp ring_;  // The latest.
  bool ring_is_up_ = false;
  std::string last_loss_;  // The cause.
  // Set while requests are not to wait for a ring.
  std::optional<std::string> refusal_ =
      "The ring has not formed yet. Try again once it is serving.";
  Sequences sequences_;
  std::optional<StepComposer> composer_;
  std::vector<uint64_t> filled_caches_;  // Those that hold what the composer believes.
  std::deque<QueuedStep> queued_;
  bool paused_ = false;
  uint64_t next_step_ = 1;
  SchedulerLoad load_;
  SchedulerLoad reported_load_;
  std::vector<Effect> effects_;
  Replies replies_;
};

}  // namespace ringlet::coordinator
