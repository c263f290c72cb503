#include "coordinator/scheduler/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/scheduler/context_full.h"
#include "core/error.h"

namespace ringlet::coordinator {
namespace {

// Each rank lists the top logprobs of its own share of the vocabulary.
std::vector<ScoredToken> MergeTopLogprobs(const std::map<WorkerId, StepResult>& answers,
                                          size_t first, size_t count) {
  std::vector<ScoredToken> merged;
  for (const auto& [worker, result] : answers) {
    for (const ScoredToken& listed : std::span(result.top_logprobs).subspan(first, count)) {
      if (listed.id != ScoredToken::kNone && !std::isnan(listed.logprob)) merged.push_back(listed);
    }
  }
  std::ranges::sort(merged, {}, [](const ScoredToken& t) { return std::pair(-t.logprob, t.id); });
  merged.resize(std::min(merged.size(), count));
  return merged;
}

}  // namespace

std::vector<Scheduler::Effect> Scheduler::Apply(const Event& event) {
  std::visit([this](const auto& specific) { this->On(specific); }, event);
  ReleaseIdle();
  if (ring_is_up_ && !paused_) QueueSteps();
  load_.running = ring_is_up_ ? composer_->running() : 0;
  load_.waiting = std::ssize(sequences_) - load_.running;
  load_.free_pages = ring_is_up_ ? composer_->cache().free_pages() : 0;
  if (std::exchange(reported_load_, load_) != load_) effects_.emplace_back(load_);
  if (!replies_.empty()) effects_.emplace_back(std::exchange(replies_, {}));
  return std::exchange(effects_, {});
}

void Scheduler::On(const Request& request) {
  if (std::optional<Rejection> rejection = Validate(request)) {
    replies_.emplace_back(std::move(*rejection));
    return;
  }
  Sequence sequence(request, ring_.engine.max_model_len);
  if (request.max_tokens == 0 && !sequence.scoring()) {
    replies_.emplace_back(Started{request.id});
    replies_.emplace_back(Progress{.id = request.id, .finish = FinishReason::kLength});
    return;
  }
  sequences_.emplace(request.id, std::move(sequence));
}

std::optional<Rejection> Scheduler::Validate(const Request& request) const {
  using Kind = Rejection::Kind;
  const auto reject = [&](Kind kind, std::string cause) {
    return Rejection{request.id, kind, std::move(cause), kind == Kind::kInvalid ? "prompt" : ""};
  };
  if (request.prompt.empty()) return reject(Kind::kInvalid, "The prompt is empty. Give some text.");
  for (const int32_t token : request.prompt) {
    if (token >= 0 && token < vocabulary_) continue;
    return reject(
        Kind::kInvalid,
        fmt::format(
            "In the prompt, token id {} is out of range. Use ids from 0 to {}, made by this "
            "model's tokenizer.",
            token, vocabulary_ - 1));
  }
  if (refusal_) return reject(Kind::kUnavailable, *refusal_);
  if (std::ssize(request.prompt) + (request.max_tokens == 0 ? 0 : 1) > ring_.engine.max_model_len) {
    const std::string size = fmt::format("{} tokens", request.prompt.size());
    return reject(Kind::kInvalid, ContextFull("prompt", ring_.engine.max_model_len, size).what());
  }
  if (sequences_.size() >= kMaxRequests) {
    return reject(Kind::kOverloaded,
                  fmt::format("{} requests are open. Try again later.", kMaxRequests));
  }
  return std::nullopt;
}

void Scheduler::On(const Cancel& cancel) {
  const auto found = sequences_.find(cancel.id);
  if (found != sequences_.end()) found->second.ended = true;
}

void Scheduler::On(const RingUp& up) {
  JudgeSuspects(up);
  ring_ = up;
  AdoptCaches();
  ring_is_up_ = true;
  refusal_.reset();
  for (auto& [id, sequence] : sequences_) sequence.FitToContext(up.engine.max_model_len);
}

// The prefix cache lasts if every rank has kept its pages, or can be given another's.
void Scheduler::AdoptCaches() {
  Step::Handover handover;
  std::vector<uint64_t> kept;
  for (int rank = 0; rank < std::ssize(ring_.caches); ++rank) {
    if (std::ranges::count(filled_caches_, ring_.caches[rank]) == 0) {
      handover.takers.push_back(Rank{rank});
    } else {
      handover.giver = Rank{rank};
      kept.push_back(ring_.caches[rank]);
    }
  }
  const bool whole = handover.takers.empty() && kept.size() == filled_caches_.size();
  if (kept.empty() || !(whole || ring_.same_caches)) {
    composer_.emplace(ring_);
    filled_caches_ = ring_.caches;
    return;
  }
  composer_->Resume(ring_);
  filled_caches_ = std::move(kept);
  if (handover.takers.empty()) return;
  handover.pages = composer_->cache().used_pages();
  Step step{.number = next_step_++, .handover = std::move(handover)};
  queued_.push_back({.number = step.number, .hands_over = true});
  effects_.emplace_back(Dispatch{ring_.ring, {ring_.epoch, std::move(step)}});
}

void Scheduler::JudgeSuspects(const RingUp& up) {
  std::vector<int> dead;
  for (int shard = 0; shard < std::ssize(ring_.processes); ++shard) {
    if (std::ranges::count(up.processes, ring_.processes[shard]) == 0) dead.push_back(shard);
  }
  for (auto& [id, sequence] : sequences_) {
    sequence.suspicion.Judge(dead);
    if (sequence.suspicion.strikes() < Suspicion::kStrikesToFail) continue;
    Fail(sequence, Rejection::Kind::kInternal,
         fmt::format("The ring was lost {} times at the same place in this request, which is "
                     "therefore given up. {}",
                     Suspicion::kStrikesToFail, last_loss_));
  }
}

void Scheduler::On(const RingDown& down) {
  if (!std::exchange(ring_is_up_, false)) return;
  last_loss_ = down.cause;
  composer_->cache().Retract();
  queued_.clear();
  for (auto& [id, sequence] : sequences_) {
    sequence.wait = {};
    sequence.scored = sequence.scores_heard;
    if (!sequence.running) continue;
    if (const Sequence::RunningState& running = *sequence.running; running.steps_in_flight > 0) {
      sequence.suspicion.OnRingLost({std::max(running.settled, running.first_position),
                                     running.computed + running.drafts_in_flight});
    }
    composer_->Release(sequence);
  }
}

void Scheduler::On(const RingOverdue& overdue) {
  refusal_ = overdue.cause + " Try again once the ring is serving.";
  for (auto& [id, sequence] : sequences_) Fail(sequence, Rejection::Kind::kUnavailable, *refusal_);
}

void Scheduler::On(const ContextOverdue&) {
  for (auto& [id, sequence] : sequences_) {
    if (!sequence.outgrown) continue;
    Fail(sequence, Rejection::Kind::kUnavailable,
         fmt::format("The ring has shrunk to a context of {} tokens, which this request has "
                     "outgrown, and has not grown again. Bring back the missing workers.",
                     ring_.engine.max_model_len));
  }
}

void Scheduler::Fail(Sequence& sequence, Rejection::Kind kind, std::string cause) {
  if (std::exchange(sequence.ended, true)) return;
  replies_.emplace_back(Rejection{sequence.request.id, kind, std::move(cause)});
}

void Scheduler::On(const Answer& answer) {
  if (!ring_is_up_ || answer.epoch != ring_.epoch) return;
  for (QueuedStep& step : queued_) {
    if (step.number == answer.result.number) step.answers[answer.worker] = answer.result;
  }
  while (!queued_.empty()) {
    const QueuedStep& step = queued_.front();
    const std::vector<WorkerId>& ring = ring_.ring;
    if (!std::all_of(ring.begin(), ring.end(),
                     [&](WorkerId w) { return step.answers.contains(w); })) {
      return;
    }
    for (size_t rank = 0; rank < ring.size(); ++rank) {
      const StepResult& result = step.answers.at(ring[rank]);
      const StepResult& first = step.answers.at(ring[0]);
      if (result.digest == first.digest && result.acceptances == first.acceptances &&
          step.Fits(result))
        continue;
      const std::string cause = fmt::format(
          "Rank {} disagrees with rank 0 on the routing or the tokens of step {}. Check that all "
          "nodes have the same weights and sound memory.",
          rank, step.number);
      effects_.emplace_back(RingBroken{ring_.epoch, cause});
      filled_caches_.clear();  // Earlier steps may have written what is wrong.
      return On(RingDown{cause});
    }
    Complete(step);
    queued_.pop_front();
  }
}

bool Scheduler::QueuedStep::Fits(const StepResult& result) const {
  auto acceptance = result.acceptances.begin();
  int64_t outputs = 0;
  int64_t top_logprobs = 0;
  for (size_t n = 0; n < passes * runs.size(); ++n) {
    const Run& run = runs[n % runs.size()];
    if (run.max_drafts > 0 && acceptance == result.acceptances.end()) return false;
    const auto [drafted, accepted] = run.max_drafts > 0 ? *acceptance++ : Acceptance{};
    if (accepted < 0 || accepted > drafted || drafted > run.max_drafts) return false;
    const int64_t count = run.targets + (run.sample ? 1 + accepted : 0);
    outputs += count;
    top_logprobs += count * run.top_logprobs;
  }
  return std::ssize(result.tokens) == outputs && std::ssize(result.top_logprobs) == top_logprobs;
}

// Such a rank has withheld its tokens, so the step's samples for that sequence do not count.
void Scheduler::FailSlowConstraints(const QueuedStep& step) {
  for (const auto& [worker, result] : step.answers) {
    if (result.slow_slots.empty()) continue;
    for (const QueuedStep::Run& run : step.runs) {
      Sequence& sequence = sequences_.at(run.id);
      if (!run.sample || !sequence.request.constrained() ||
          std::ranges::count(result.slow_slots, sequence.running->slot) == 0)
        continue;
      Fail(
          sequence, Rejection::Kind::kInvalid,
          "The constraint is too slow to follow, most likely because it can match the same text in "
          "many ways. Simplify it.");
    }
  }
}

void Scheduler::Complete(const QueuedStep& step) {
  if (step.hands_over) filled_caches_ = ring_.caches;
  FailSlowConstraints(step);
  const StepResult& result = step.answers.at(ring_.ring.front());
  const ScoredToken* next = result.tokens.data();
  const Acceptance* acceptance = result.acceptances.data();
  size_t listed = 0;
  // Clients hear of a burst pass by pass, as if it had been so many steps.
  for (size_t n = 0; n < step.passes * step.runs.size(); ++n) {
    const QueuedStep::Run& run = step.runs[n % step.runs.size()];
    Progress progress{.id = run.id,
                      .acceptance = run.max_drafts > 0 ? *acceptance++ : Acceptance{}};
    for (int64_t i = 0; i < run.targets + (run.sample ? 1 + progress.acceptance.accepted : 0);
         ++i) {
      (i < run.targets ? progress.scored : progress.sampled)
          .push_back({*next++, MergeTopLogprobs(step.answers, listed, run.top_logprobs)});
      listed += run.top_logprobs;
    }
    Sequence& sequence = sequences_.at(run.id);
    Sequence::RunningState& running = *sequence.running;
    running.computed += progress.acceptance.accepted;
    running.settled = run.end.value_or(running.settled + 1 + progress.acceptance.accepted);
    sequence.reached = running.settled;
    sequence.suspicion.OnProgress(running.settled);
    if (run.sample) sequence.acceptance.Record(run.max_drafts, progress.acceptance);
    // What was queued past the sequence's end is discarded.
    if (!sequence.ended && (run.sample || run.targets > 0)) Record(sequence, std::move(progress));
  }
  for (const QueuedStep::Run& run : step.runs) {
    Sequence& sequence = sequences_.at(run.id);
    Sequence::RunningState& running = *sequence.running;
    --running.steps_in_flight;
    running.drafts_in_flight -= run.max_drafts * step.passes;
    if (step.only_decodes) running.pass_time = result.took / step.passes;
    composer_->cache().Settle(running.lease, sequence.keys, running.settled);
  }
  composer_->cache().Confirm(step.number);
  int64_t compiled = result.grammars;
  for (const auto& [worker, each] : step.answers) compiled = std::min(compiled, each.grammars);
  composer_->grammars().OnCompiled(compiled);
  if (step.only_decodes) {
    const Duration pass_time = result.took / step.passes;
    composer_->budget().RecordDecode(pass_time);
    auto rows = static_cast<double>(step.runs.size());
    for (const Acceptance& each : result.acceptances) rows += 1.0 * each.drafted / step.passes;
    composer_->draft_cost().Record(std::ssize(step.runs), rows, pass_time, step.passes);
  }
  if (step.prompts.tokens > 0) composer_->budget().Record(step.prompts, result.took);
}

void Scheduler::Record(Sequence& sequence, Progress progress) {
  const auto broken = [](const Outcome& outcome) { return !std::isfinite(outcome.token.logprob); };
  if (sequence.request.grammar && std::ranges::any_of(progress.sampled, broken)) {
    return Fail(sequence, Rejection::Kind::kInvalid,
                "The constraint has come to a place where it allows no token. Check that it can be "
                "met, and needs none of the stop tokens. If so, check the checkpoint for damage.");
  }
  if (std::ranges::any_of(progress.sampled, broken) ||
      std::ranges::any_of(progress.scored, broken)) {
    return Fail(
        sequence, Rejection::Kind::kInternal,
        fmt::format(
            "The model produced logits that are not finite. Check the checkpoint for damage.{}",
            ring_.engine.exact
                ? " If it is sound, a sum was too large for --exact: serve without that."
                : ""));
  }
  sequence.Record(progress);
  replies_.emplace_back(std::move(progress));
}

void Scheduler::QueueSteps() {
  while (std::ssize(queued_) < proto::kStepsInFlight && (QueueStep() || ReleaseIdle())) {
  }
}

// Returns whether it released any.
bool Scheduler::ReleaseIdle() {
  bool released = false;
  for (auto& [id, sequence] : sequences_) {
    const std::optional<Sequence::RunningState>& running = sequence.running;
    if (!running || running->steps_in_flight > 0 || !(sequence.ended || running->preempted))
      continue;
    composer_->Release(sequence);
    released = true;
  }
  std::erase_if(sequences_,
                [](const auto& entry) { return entry.second.ended && !entry.second.running; });
  return released;
}

// Returns whether there was anything to run.
bool Scheduler::QueueStep() {
  StepComposer::Composed next = composer_->Compose(sequences_, next_step_);
  load_.searches += next.searches;
  load_.preemptions += next.preemptions;
  load_.recomputed_tokens += next.recomputed_tokens;
  replies_.insert(replies_.end(), next.started.begin(), next.started.end());
  const bool polls = next.step.load || (queued_.empty() && composer_->grammars().compiling());
  if (next.sequences.empty() && !polls) return false;
  QueuedStep& queued = queued_.emplace_back(
      QueuedStep{next_step_++, next.step.passes, next.only_decodes, next.prompts});
  for (size_t i = 0; i < next.sequences.size(); ++i) {
    const Step::Run& run = next.step.runs[i];
    queued.runs.push_back(
        {next.sequences[i]->request.id, std::ssize(run.targets), run.sample, run.top_logprobs,
         run.tokens.empty() ? std::nullopt : std::optional(run.position + run.rows()),
         run.max_drafts});
  }
  effects_.emplace_back(Dispatch{ring_.ring, {ring_.epoch, std::move(next.step)}});
  return true;
}

}  // namespace ringlet::coordinator
