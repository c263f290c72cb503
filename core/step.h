#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/clock.h"
#include "core/constraint.h"
#include "core/extent.h"
#include "core/sampling.h"
#include "core/speculation.h"

namespace ringlet::inline core {

// One forward pass, the same on every rank: any mix of prompt chunks and decodes.
struct Step {
  // Consecutive tokens of one sequence.
  struct Run {
    int32_t slot = 0;  // Where the device keeps the sequence's length, last token and pages.
    // With no tokens, the run is the slot's last sampled token at the slot's length. The scheduler
    // therefore need not wait for one step's result to queue the next.
    std::vector<int32_t> tokens;
    int32_t position = 0;  // Of tokens[0]. The slot is rolled back to there.
    // KV cache pages to enter in the slot's block table, from index `first_page` on.
    int32_t first_page = 0;
    std::vector<int32_t> pages;
    // targets[i] is scored as the token that follows tokens[i].
    std::vector<int32_t> targets;
    bool sample = false;  // Sample the token that follows the run.
    Sampling sampling;
    int32_t next_token = 0;  // The one that follows the run, unless that is sampled. MTP reads it.
    // How many prompt tokens will follow the run before the sequence next needs logits, or a
    // snapshot after which logits may follow at once.
    int32_t silent_after = 0;
    int32_t top_logprobs = 0;  // How many to list for each output.
    // Replaces the sequence's penalty state, by token id. The sampler updates it from then on.
    std::optional<std::vector<std::pair<int32_t, PenaltyState>>> penalties;
    // The pages of a snapshot of the sequence's unpaged state, or none. `restore` is read before
    // any run of the step, and must have been made at `position`. `save` is written after a pass
    // that leaves the sequence `save_at` tokens long. No draft takes it past that length.
    std::vector<int32_t> restore;
    std::vector<int32_t> save;
    int32_t save_at = 0;
    // For a run with no tokens: how many draft tokens the ranks may append in a pass. The run
    // yields one more token for each that is accepted.
    int32_t max_drafts = 0;
    // Its samples are masked. The first such run since the sequence took its slot says how.
    bool constrained = false;
    std::optional<Constraint> constraint;

    // Neither counts drafts.
    int64_t rows() const { return tokens.empty() ? 1 : static_cast<int64_t>(tokens.size()); }
    int64_t outputs() const { return static_cast<int64_t>(targets.size()) + (sample ? 1 : 0); }
  };

  // Where every rank has the same KV cache: its first `pages` are copied to those that are new.
  struct Handover {
    Rank giver{};
    std::vector<Rank> takers;
    int64_t pages = 0;
  };

  uint64_t number = 0;
  std::vector<Run> runs;
  // A burst: the runs, all without tokens, are made this many times for one message.
  int32_t passes = 1;
  // A drafter that knows a token's chance of acceptance proposes none with less than this.
  float least_chance = 0;
  // A grammar to start compiling, and the ids of those to drop. A step may have no runs, only to
  // carry these, or to ask how far the compiling has come.
  std::optional<Grammar> load;
  std::vector<uint64_t> unload;
  std::optional<Handover> handover;  // Only in a ring's first step, which then has no runs.

  bool only_decodes() const {
    return std::ranges::all_of(runs, [](const Run& run) { return run.rows() == 1; });
  }
};

inline constexpr int32_t kMaxPasses = 16;

struct StepResult {
  uint64_t number = 0;
  std::vector<ScoredToken> tokens;  // Pass by pass and run by run: targets, then samples.
  uint64_t digest = 0;              // Of all routing and tokens so far. Ranks must agree on it.
  // For each token, as many as its run asks for, from this rank's share of the vocabulary. They are
  // in descending order, and padded with ScoredToken::kNone.
  std::vector<ScoredToken> top_logprobs;
  std::vector<Acceptance> acceptances;  // Pass by pass, for each run that allows drafts.
  Duration took{};
  int64_t grammars = 0;             // How many of this epoch's loads have been compiled.
  std::vector<int32_t> slow_slots;  // Whose constraints this rank has given up as too slow.
};

}  // namespace ringlet::inline core
