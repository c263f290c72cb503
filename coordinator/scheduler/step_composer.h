#pragma once

#include <map>
#include <vector>

#include "coordinator/ring_events.h"
#include "coordinator/scheduler/draft_cost.h"
#include "coordinator/scheduler/grammar_ledger.h"
#include "coordinator/scheduler/sequence.h"
#include "coordinator/scheduler/step_budget.h"

namespace ringlet::coordinator {

using Sequences = std::map<RequestId, Sequence>;

// The scheduling policy: who starts, who is preempted, and how a step's tokens are shared. It has
// the slots and the KV cache, and lasts as long as the workers' cache does.
class StepComposer {
 public:
  // For how many steps a request may be kept out by later ones alone, before no more of those
  // start.
  static constexpr uint64_t kMaxOvertakenSteps = 64;

  struct Composed {
    Step step;                         // With no runs if there is nothing to do.
    std::vector<Sequence*> sequences;  // One for each run.
    std::vector<Started> started;
    StepBudget::Load prompts;
    bool only_decodes = false;
    int64_t searches = 0;  // Of the prefix cache.
    int64_t preemptions = 0;
    int64_t recomputed_tokens = 0;  // That the sequences which resume have lost.
  };

  explicit StepComposer(const RingUp& ring);
  // For a ring whose workers have kept the cache.
  void Resume(const RingUp& ring) {
    burst_ = ring.burst;
    grammars_ = {};
  }

  // The sequences count the step as sent.
  Composed Compose(Sequences& sequences, uint64_t number);
  // Frees a running sequence's slot and pages. No step of it may be in flight, unless it is lost.
  void Release(Sequence& sequence);

  int64_t running() const { return engine_.max_num_seqs - std::ssize(free_slots_); }
  KvCacheManager& cache() { return cache_; }
  StepBudget& budget() { return budget_; }
  DraftCost& draft_cost() { return draft_cost_; }
  GrammarLedger& grammars() { return grammars_; }

 private:
  using List = std::vector<Sequence*>;

  bool GrowOrPreempt(const List& running, Composed& next);
  List Admit(Sequences& sequences, List& running, int64_t most, Composed& next);
  bool TryStart(Sequence& sequence, const Sequences& sequences, const List& running,
                Composed& next);
  bool IsOverdue(Sequence& sequence, const List& running, uint64_t number) const;

  void AddRuns(const List& ready, const List& started, Composed& next);
  std::vector<int64_t> ShareTokens(const List& prompts, const List& started, int64_t tokens,
                                   StepBudget::Load& load) const;
  int32_t AllowDrafts(Sequence& sequence, int64_t load, int64_t spare);
  void ExtendToBurst(Composed& next);
  void Conclude(Composed& next);

  model::EngineConfig engine_;
  Duration burst_;
  std::vector<int32_t> free_slots_;
  KvCacheManager cache_;
  StepBudget budget_;
  DraftCost draft_cost_;
  GrammarLedger grammars_;
  uint64_t last_decode_step_ = 0;
};

}  // namespace ringlet::coordinator
