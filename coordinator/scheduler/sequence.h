#pragma once

#include "coordinator/scheduler/acceptance_rate.h"
#include "coordinator/scheduler/kv_cache_manager.h"
#include "coordinator/scheduler/request.h"
#include "coordinator/scheduler/suspicion.h"
#include "core/step.h"

namespace ringlet::coordinator {

// One request in the scheduler: how far it has come, and what its next run must say.
struct Sequence {
  // Dropped when it is preempted.
  struct RunningState {
    int32_t slot = 0;
    KvCacheManager::Lease lease;
    int64_t first_position = 0;    // Tokens that came from the prefix cache.
    int64_t computed = 0;          // Tokens that steps have put, or will put, in the KV cache.
    int64_t settled = 0;           // Those that are there, once one of its steps has completed.
    std::vector<int32_t> restore;  // Until the first run.
    int64_t pages_sent = 0;
    bool penalties_sent = false;
    bool constraint_sent = false;
    int steps_in_flight = 0;
    bool preempted = false;
    int64_t awaited = INT64_MAX;   // The fewest of its tokens that another sequence waits to share.
    int64_t drafts_in_flight = 0;  // Those that are accepted will add to `computed`.
    Duration pass_time{};          // Of its last step in which all decoded.

    // The most tokens that it can have in the KV cache after one more decode.
    int64_t reach() const { return computed + drafts_in_flight + 1; }
    int64_t room() const { return std::ssize(lease.pages) * kPageTokens; }
  };

  // What kept it from starting when it last tried.
  struct Wait {
    int64_t pages = 0;                // That must be free.
    std::optional<RequestId> leader;  // Which is computing `shared_tokens` of its prompt.
    int64_t shared_tokens = 0;
    std::optional<uint64_t> overtaken_since;  // A step's number.
  };

  Sequence(const Request& asked, int64_t max_model_len);

  // For a new ring, whose workers may have less memory than those that it began on.
  void FitToContext(int64_t max_model_len);

  // The prompt, and then the output so far.
  int64_t length() const { return std::ssize(request.prompt) + std::ssize(output); }
  std::vector<int32_t> Tokens(int64_t begin, int64_t end) const;

  // The least starts first, and is preempted last.
  std::pair<int64_t, RequestId> order() const { return {request.priority, request.id}; }

  int64_t uncomputed() const { return length() - running->computed; }
  // Tokens until someone gains by them: its own client, or a sequence that waits to share them.
  int64_t distance() const { return std::min(length(), running->awaited) - running->computed; }
  bool runnable() const {
    return running && !ended && !running->preempted && running->reach() < max_length;
  }
  bool ready() const { return runnable() && running->reach() <= running->room(); }
  // It has come to the tokens that must run alone.
  bool on_trial() const {
    return suspicion.isolated() && running->computed >= suspicion.tokens().begin &&
           (ready() || running->steps_in_flight > 0);
  }
  bool scoring() const { return scored + 1 < std::ssize(request.prompt); }
  // Its first token whose logits are needed.
  int64_t first_output() const { return scoring() ? scored : length() - 1; }
  // The most tokens that can come from the prefix cache.
  int64_t reusable() const;

  // Rows before this need no output.
  int64_t quiet_until() const;

  // The most rows that its next run can have. It must be runnable.
  int64_t LongestRun() const;
  // Of at most that many rows. The sequence counts the run as sent.
  Step::Run NextRun(int64_t rows, int32_t max_drafts);
  // Makes that run, a decode, so many times more.
  void AddPasses(int64_t passes, Step::Run& run);
  // Takes in a run's outputs. If they are the last, it sets `finish` and drops any past a stop.
  void Record(Progress& progress);

  Request request;
  std::vector<int32_t> output;
  PrefixKeys keys;
  int64_t max_length = 0;
  int64_t scored = 0;        // Prompt logprobs up to this token have been asked for.
  int64_t scores_heard = 0;  // The same, for those that have come back.
  int64_t reached = 0;       // Its settled tokens, which stay here until it resumes.
  Suspicion suspicion;
  Wait wait;
  AcceptanceRate acceptance;
  bool outgrown = false;  // It waits for a ring with a longer context.
  bool started = false;
  bool ended = false;  // As on preemption, `running` is dropped once no queued step names it.
  std::optional<RunningState> running;

 private:
  void NameWholePages();

  int64_t wanted_length_ = max_length;
};

}  // namespace ringlet::coordinator
