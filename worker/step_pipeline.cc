#include "worker/step_pipeline.h"

#include <algorithm>

namespace ringlet::worker {
namespace {

constexpr auto kExpertCountPeriod = std::chrono::seconds(1);
// The longest that a poll holds up a step which arrives after it.
constexpr auto kPollTime = std::chrono::milliseconds(10);

// For the later passes of a burst: drops what the first has put in place.
void KeepForContinuing(Step& step) {
  for (Step::Run& run : step.runs) {
    run.pages.clear();
    run.penalties.reset();
    run.constraint.reset();
  }
}

}  // namespace

int64_t TokensOf(const Step& step) {
  int64_t tokens = 0;
  for (const Step::Run& run : step.runs) tokens += run.rows();
  return tokens;
}

void StepPipeline::Add(Step step) {
  setup_.runner.masker().Receive(step);
  if (step.runs.empty()) step.passes = 0;
  jobs_.push_back({{std::move(step)}});
}

StepPipeline::Done StepPipeline::AnswerPoll() {
  Done done{std::move(jobs_.front().step)};
  jobs_.pop_front();
  if (done.step.handover) setup_.runner.HandOver(*done.step.handover);
  done.result.number = done.step.number;
  done.result.grammars =
      setup_.runner.masker().grammars().Compiled(jobs_.empty() ? kPollTime : Duration{});
  setup_.telemetry.MarkProgress();
  return done;
}

std::optional<StepPipeline::Done> StepPipeline::Advance(FunctionRef<bool()> interrupted) {
  Job& job = jobs_.front();
  if (job.step.runs.empty()) return AnswerPoll();
  while (job.collected < job.step.passes) {
    while (LaunchNext()) {
    }
    if (!setup_.runner.Await(interrupted)) return std::nullopt;
    Collect(job);
  }
  const int64_t waited = setup_.telemetry.traffic().wait_nanoseconds;
  job.result.took = pass_began_ - std::exchange(step_began_, pass_began_);
  setup_.telemetry.AddStep(
      job.result.took, std::chrono::nanoseconds(waited - std::exchange(waited_before_, waited)));
  if (job.counts_experts) setup_.telemetry.SetExpertTokenCounts(setup_.runner.expert_tokens());
  job.result.grammars = setup_.runner.masker().grammars().Compiled();
  job.result.slow_slots = setup_.runner.masker().SlowSlots();
  Done done{std::move(job.step), std::move(job.result)};
  jobs_.pop_front();
  return done;
}

// A prompt's kernels are launched one by one, which would hold up the result of the pass before.
bool StepPipeline::LaunchNext() {
  const auto job =
      std::ranges::find_if(jobs_, [](const Job& each) { return each.launched < each.step.passes; });
  const int ahead = setup_.runner.launched();
  if (job == jobs_.end() || ahead == ModelRunner::kMostLaunched ||
      (ahead > 0 && !(setup_.launches_ahead && job->step.only_decodes())))
    return false;

  setup_.abort.Check();
  const TimePoint now = Clock::now();
  if (ahead == 0) pass_began_ = now;
  if (ahead == 0 && job->launched == 0) step_began_ = now;
  const bool counts =
      ++job->launched == job->step.passes && setup_.counts_experts && now >= next_expert_count_;
  if (counts) next_expert_count_ = now + kExpertCountPeriod;
  job->counts_experts = counts;
  setup_.runner.Launch(job->step, counts);
  KeepForContinuing(job->step);
  return true;
}

void StepPipeline::Collect(Job& job) {
  const StepResult& pass = setup_.runner.Collect();
  StepResult& result = job.result;
  result.number = pass.number;
  result.digest = pass.digest;
  std::ranges::copy(pass.tokens, std::back_inserter(result.tokens));
  std::ranges::copy(pass.top_logprobs, std::back_inserter(result.top_logprobs));
  std::ranges::copy(pass.acceptances, std::back_inserter(result.acceptances));
  ++job.collected;
  setup_.telemetry.MarkProgress();
  if (setup_.tracer != nullptr) {
    setup_.tracer->Record(Span::Kind::kStep, job.step.only_decodes() ? "Decode" : "Prefill",
                          pass_began_);
  }
  pass_began_ = Clock::now();
}

}  // namespace ringlet::worker
