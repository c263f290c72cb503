#include "coordinator/scheduler/step_composer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/shortcut.h"

namespace ringlet::coordinator {
namespace {

using Pace = StepBudget::Pace;

// No more sequences start in a step that may have this many penalty states and tokens for
// constraints, to keep it small.
constexpr int64_t kMaxPenaltiesInStep = int64_t{1} << 19;
constexpr uint64_t kStepsBetweenTimings = 16;

bool IsDecode(const Sequence* sequence) { return sequence->uncomputed() <= 1; }

}  // namespace

// Slots are taken from the back, so the lowest go first.
StepComposer::StepComposer(const RingUp& ring)
    : engine_(ring.engine),
      burst_(ring.burst),
      free_slots_(engine_.max_num_seqs),
      cache_(engine_),
      budget_(engine_.max_num_batched_tokens, ring.step_time) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void StepComposer::Release(Sequence& sequence) {
  Sequence::RunningState& running = sequence.running.value();
  free_slots_.push_back(running.slot);
  cache_.Close(std::move(running.lease), sequence.keys, running.settled);
  sequence.running.reset();
}

StepComposer::Composed StepComposer::Compose(Sequences& sequences, uint64_t number) {
  Composed next{.step = {number}};
  List running;
  std::vector<const Grammar*> grammars;
  for (auto& [id, sequence] : sequences) {
    if (sequence.request.grammar) grammars.push_back(sequence.request.grammar.get());
    if (!sequence.running) continue;
    running.push_back(&sequence);
    sequence.running->awaited = INT64_MAX;
  }
  grammars_.Order(grammars, next.step);
  const bool has_pages = GrowOrPreempt(running, next);

  List started;
  const auto on_trial = [&] { return std::ranges::find_if(running, &Sequence::on_trial); };
  if (has_pages && on_trial() == running.end()) {
    const int64_t decodes =
        std::ranges::count_if(running, [](const Sequence* s) { return s->ready() && IsDecode(s); });
    started = Admit(sequences, running, engine_.max_num_batched_tokens - decodes, next);
  }

  List ready;
  const auto suspect = on_trial();
  // Those that have just started must run now, before their snapshots can be overwritten.
  if (suspect == running.end() || !std::ranges::all_of(started, &Sequence::on_trial)) {
    std::ranges::copy_if(running, std::back_inserter(ready),
                         [](const Sequence* s) { return s->ready() && !s->on_trial(); });
  } else if ((*suspect)->ready() && std::ranges::all_of(running, [&](const Sequence* other) {
               return other == *suspect || other->running->steps_in_flight == 0;
             })) {
    ready = {*suspect};
  }
  AddRuns(ready, started, next);
  Conclude(next);
  return next;
}

// Running sequences take the pages that they need before any waiting one may start. Returns whether
// there were enough.
bool StepComposer::GrowOrPreempt(const List& running, Composed& next) {
  bool enough = true;
  for (Sequence* sequence : running) {
    if (sequence->runnable())
      enough &= cache_.Grow(sequence->running->lease, sequence->running->reach());
  }
  // The pages of one that is not runnable are about to come free.
  if (enough || !std::ranges::all_of(running, &Sequence::runnable)) return enough;
  (*std::ranges::max_element(running, {}, &Sequence::order))->running->preempted = true;
  ++next.preemptions;
  return false;
}

// Starts up to `most` sequences, which it adds to `running` and returns.
StepComposer::List StepComposer::Admit(Sequences& sequences, List& running, int64_t most,
                                       Composed& next) {
  List waiting;
  for (auto& [id, sequence] : sequences) {
    if (free_slots_.empty() || sequence.running || sequence.ended || sequence.outgrown) continue;
    const std::shared_ptr<const Grammar>& grammar = sequence.request.grammar;
    if (!grammar || grammars_.IsReady(*grammar)) waiting.push_back(&sequence);
  }
  std::ranges::sort(waiting, {}, &Sequence::order);
  List started;
  int64_t penalties = 0;
  for (Sequence* sequence : waiting) {
    if (free_slots_.empty() || std::ssize(started) >= most || penalties > kMaxPenaltiesInStep)
      break;
    if (!TryStart(*sequence, sequences, running, next)) {
      if (const Sequence::Wait& wait = sequence->wait; wait.leader) {
        int64_t& awaited = sequences.at(*wait.leader).running->awaited;
        awaited = std::min(awaited, wait.shared_tokens);
      }
      if (IsOverdue(*sequence, running, next.step.number)) break;
      continue;
    }
    running.push_back(started.emplace_back(sequence));
    if (sequence->request.sampling.processed())
      penalties += sequence->length() + std::ssize(sequence->request.bias);
    if (sequence->request.constrained()) penalties += std::ssize(sequence->output);
    // The pages that they share with this one are no longer theirs to find.
    for (Sequence* other : waiting) {
      if (other->wait.pages == 0) continue;
      other->wait.pages =
          std::min(other->wait.pages, DivideUp(other->length(), kPageTokens) -
                                          other->keys.PagesSharedWith(sequence->keys));
    }
  }
  return started;
}

// A search of the prefix cache takes time in proportion to the prompt. So a sequence that cannot
// start notes what it waits for, and searches again only once that has come.
bool StepComposer::TryStart(Sequence& sequence, const Sequences& sequences, const List& running,
                            Composed& next) {
  Sequence::Wait& wait = sequence.wait;
  if (const auto leader = sequences.find(wait.leader.value_or(sequence.request.id));
      leader != sequences.end() && leader->second.runnable() &&
      leader->second.running->lease.published * kPageTokens < wait.shared_tokens) {
    return false;
  }
  if (cache_.free_pages() < wait.pages) return false;
  wait = {.overtaken_since = wait.overtaken_since};

  ++next.searches;
  const KvCacheManager::Match match =
      cache_.Find(sequence.keys, sequence.reusable(), sequence.first_output());
  // If another sequence is computing more of its prompt, it waits to share that.
  for (const Sequence* other : running) {
    if (!other->runnable() || other->request.priority > sequence.request.priority) continue;
    const int64_t offer = cache_.Offer(
        other->running->lease,
        std::min(sequence.keys.PagesSharedWith(other->keys), sequence.reusable() / kPageTokens));
    if (offer <= std::max(match.tokens, wait.shared_tokens)) continue;
    wait.leader = other->request.id;
    wait.shared_tokens = offer;
  }
  if (wait.leader) return false;
  if (const int64_t pages = cache_.PagesToOpen(sequence.keys, match, sequence.length());
      pages > cache_.free_pages()) {
    wait.pages = pages;
    return false;
  }

  wait = {};
  Sequence::RunningState& state = sequence.running.emplace();
  state.slot = free_slots_.back();
  free_slots_.pop_back();
  state.lease = cache_.Open(sequence.keys, match, std::ssize(sequence.request.prompt),
                            sequence.length(), state.restore);
  state.first_position = state.computed = match.tokens;
  next.recomputed_tokens += std::max<int64_t>(std::exchange(sequence.reached, 0) - match.tokens, 0);
  if (!std::exchange(sequence.started, true))
    next.started.push_back({sequence.request.id, match.tokens});
  return true;
}

// While earlier sequences hold the pages that it needs, later ones cost it nothing.
bool StepComposer::IsOverdue(Sequence& sequence, const List& running, uint64_t number) const {
  if (sequence.wait.pages == 0) return false;
  int64_t pages = engine_.cache_pages;
  for (const Sequence* other : running) {
    if (other->order() < sequence.order()) pages -= std::ssize(other->running->lease.pages);
  }
  if (pages < sequence.wait.pages) return false;
  if (!sequence.wait.overtaken_since) sequence.wait.overtaken_since = number;
  return number - *sequence.wait.overtaken_since >= kMaxOvertakenSteps;
}

// Decodes go first, so that a long prompt slows the running streams but does not stall them.
void StepComposer::AddRuns(const List& ready, const List& started, Composed& next) {
  int64_t tokens = engine_.max_num_batched_tokens;
  int64_t load = 0;  // The tokens that they need, without drafts.
  List decodes, prompts;
  for (Sequence* sequence : ready) {
    load += std::max<int64_t>(sequence->uncomputed(), 1);
    const bool is_new = std::ranges::count(started, sequence) > 0;
    (IsDecode(sequence) && !is_new ? decodes : prompts).push_back(sequence);
  }
  next.step.least_chance = static_cast<float>(draft_cost_.Of(load));
  int64_t spare = std::max<int64_t>(tokens - load, 0);
  const auto add = [&](Sequence& sequence, int64_t rows, int32_t drafts) {
    next.step.runs.push_back(sequence.NextRun(rows, drafts));
    next.sequences.push_back(&sequence);
  };
  for (Sequence* sequence : decodes) {
    if (tokens == 0) break;
    const int32_t drafts = AllowDrafts(*sequence, load, spare);
    add(*sequence, 1, drafts);
    tokens -= 1 + drafts;
    spare -= drafts;
  }
  const bool continues =
      !decodes.empty() &&
      std::ranges::all_of(next.step.runs, [](const Step::Run& run) { return run.tokens.empty(); });
  // The budget must know what the decodes take by themselves. A prompt that starts cannot sit out.
  const bool to_time = budget_.timed() && started.empty() &&
                       next.step.number >= last_decode_step_ + kStepsBetweenTimings;
  next.only_decodes = continues && (prompts.empty() || to_time);
  if (next.only_decodes) last_decode_step_ = next.step.number;
  if (next.only_decodes && prompts.empty()) ExtendToBurst(next);
  if (next.only_decodes || prompts.empty()) return;

  next.prompts.pace = decodes.empty() ? Pace::kBulk : Pace::kSmooth;
  const std::vector<int64_t> shares = ShareTokens(prompts, started, tokens, next.prompts);
  for (size_t i = 0; i < prompts.size(); ++i) {
    if (shares[i] > 0) add(*prompts[i], shares[i], 0);
  }
}

// The oldest prompt gets half of the step, so that none starves. The rest goes to those that are
// nearest their end, which keeps the mean wait least. Both go by priority first.
std::vector<int64_t> StepComposer::ShareTokens(const List& prompts, const List& started,
                                               int64_t tokens, StepBudget::Load& load) const {
  std::vector<size_t> order(prompts.size());
  std::iota(order.begin(), order.end(), 0);
  const size_t oldest = std::ranges::min(order, {}, [&](size_t i) { return prompts[i]->order(); });
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(prompts[i]->request.priority, prompts[i]->distance());
  });
  const auto full_step = [&](size_t i) {
    return static_cast<double>(budget_.Tokens(load.pace, prompts[i]->running->computed));
  };
  // A short prompt should not wait for a long one's bulk step.
  if (const Sequence& first = *prompts[order[0]];
      order.size() > 1 &&
      first.distance() <= budget_.Tokens(Pace::kSmooth, first.running->computed))
    load.pace = Pace::kSmooth;

  std::vector<int64_t> shares(prompts.size());
  double time = 1;
  const auto give = [&](size_t i, int64_t most) {
    const int64_t more =
        std::clamp<int64_t>(std::min(most, tokens), 0, prompts[i]->LongestRun() - shares[i]);
    shares[i] += more;
    tokens -= more;
    time -= static_cast<double>(more) / full_step(i);
  };
  for (const size_t i : order) give(i, std::ranges::count(started, prompts[i]));
  give(oldest, DivideUp(std::min(std::llround(full_step(oldest)), 1LL * tokens), 2));
  for (const size_t i : order) give(i, std::llround(time * full_step(i)));

  double largest = 0;
  double total = 0;
  for (const size_t i : order) {
    const Sequence::RunningState& running = *prompts[i]->running;
    int64_t end = running.computed + shares[i];
    if (shares[i] < prompts[i]->LongestRun())
      end = cache_.ChunkEnd(running.lease, running.computed, end);
    shares[i] = model::CutAtShortcut(engine_, running.computed, end, prompts[i]->quiet_until()) -
                running.computed;
    const double part = static_cast<double>(shares[i]) / full_step(i);
    total += part;
    if (part <= largest) continue;
    largest = part;
    load.position = running.computed;
  }
  load.tokens = total * static_cast<double>(budget_.Tokens(load.pace, load.position));
  return shares;
}

// Drafts take only spare tokens, and a page only if that leaves one for every running sequence.
int32_t StepComposer::AllowDrafts(Sequence& sequence, int64_t load, int64_t spare) {
  if (sequence.uncomputed() > 0 || sequence.suspicion.isolated()) return 0;
  Sequence::RunningState& running = *sequence.running;
  const int64_t wanted = std::min<int64_t>(
      {sequence.acceptance.DraftsWorthTrying(engine_.speculation.max_drafts, draft_cost_.Of(load)),
       spare, sequence.max_length - 1 - running.reach()});
  if (cache_.free_pages() > load) cache_.Grow(running.lease, running.reach() + wanted);
  return static_cast<int32_t>(std::min(wanted, running.room() - running.reach()));
}

// Multi-step decoding, for hosts on which messages take a core from the kernels.
void StepComposer::ExtendToBurst(Composed& next) {
  int64_t more = kMaxPasses - 1;
  for (size_t i = 0; i < next.sequences.size(); ++i) {
    const Sequence& sequence = *next.sequences[i];
    Sequence::RunningState& running = *next.sequences[i]->running;
    // Tokens that were lost with a ring are redone one by one, so that strikes name the culprit.
    if (running.pass_time <= Duration{} || running.computed <= sequence.suspicion.tokens().end)
      return;
    const int64_t each = 1 + next.step.runs[i].max_drafts;  // The most tokens in a pass.
    more = std::min(
        {more, burst_ / running.pass_time - 1, (sequence.max_length - running.reach()) / each});
    // A run names one snapshot, so at most one place for such must lie within what it may reach.
    if (engine_.snapshot_pages > 0)
      more = std::min(more, (kPageTokens - 1 - running.drafts_in_flight) / each);
    if (each > 1 && more > 0 && cache_.free_pages() > 2 * std::ssize(next.sequences))
      cache_.Grow(running.lease, running.reach() - 1 + more * each);
    more = std::min(more, (running.room() - running.reach() + 1) / each);
  }
  if (more <= 0) return;
  next.step.passes += static_cast<int32_t>(more);
  for (size_t i = 0; i < next.sequences.size(); ++i)
    next.sequences[i]->AddPasses(more, next.step.runs[i]);
}

void StepComposer::Conclude(Composed& next) {
  for (size_t i = 0; i < next.sequences.size(); ++i) {
    Step::Run& run = next.step.runs[i];
    Sequence::RunningState& at = *next.sequences[i]->running;
    const int64_t before = at.computed - run.rows() * next.step.passes;
    cache_.OrderSave(at.lease,
                     {before, before + at.drafts_in_flight - run.max_drafts * next.step.passes,
                      at.computed + at.drafts_in_flight},
                     /*spare=*/running(), run);
  }
  // Only now, or one run could take the pages to which another saves.
  for (Sequence* sequence : next.sequences) {
    cache_.Publish(sequence->running->lease, sequence->keys, sequence->running->computed,
                   next.step.number);
  }
}

}  // namespace ringlet::coordinator
