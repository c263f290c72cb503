#pragma once

#include <deque>
#include <optional>

#include "worker/engine/model_runner.h"
#include "worker/engine/tracer.h"
#include "worker/telemetry.h"

namespace ringlet::worker {

// Takes steps through the model runner, pass by pass. On a GPU it launches a pass of decodes before
// the last has ended, so that the device never waits for the host.
class StepPipeline {
 public:
  struct Setup {
    ModelRunner& runner;
    Telemetry& telemetry;
    const transport::AbortSignal& abort;
    Tracer* tracer = nullptr;  // Null if there are no traces.
    bool launches_ahead = false;
    bool counts_experts = false;
  };
  struct Done {
    Step step;
    StepResult result;
  };

  explicit StepPipeline(const Setup& setup) : setup_(setup) {}

  // The caller bounds their number.
  void Add(Step step);
  bool idle() const { return jobs_.empty(); }

  // Runs the oldest step to its end, unless `interrupted` says first that there is news.
  std::optional<Done> Advance(FunctionRef<bool()> interrupted);

 private:
  struct Job : Done {
    int32_t launched = 0;  // Passes, as is the next.
    int32_t collected = 0;
    bool counts_experts = false;
  };

  // For a step with no runs.
  Done AnswerPoll();
  bool LaunchNext();
  void Collect(Job& job);

  Setup setup_;
  std::deque<Job> jobs_;
  // Since when the device has been at the oldest step, and at its pass.
  TimePoint step_began_;
  TimePoint pass_began_;
  int64_t waited_before_ = 0;
  TimePoint next_expert_count_;
};

int64_t TokensOf(const Step& step);

}  // namespace ringlet::worker
