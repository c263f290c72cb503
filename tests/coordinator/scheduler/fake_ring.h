#pragma once

#include <algorithm>
#include <array>
#include <functional>

#include <gtest/gtest.h>

#include "coordinator/scheduler/scheduler.h"
#include "core/hash.h"

namespace ringlet::coordinator {

inline constexpr int32_t kVocabulary = 200;
inline constexpr auto kPassTime = std::chrono::milliseconds(10);

// The fake model: its outputs depend on every earlier token, through `context`. Steering makes
// them depend on the number of draws too.
inline int32_t NextToken(uint64_t context, const Sampling& sampling, int64_t output_count) {
  return static_cast<int32_t>(
      Mix(Mix(context, sampling.seed), sampling.processed() ? output_count : 0) % kVocabulary);
}
inline float Logprob(uint64_t context, int32_t token) {
  return -static_cast<float>(Mix(context, token) % 4096);
}

struct Stream {
  std::optional<int64_t> cached_tokens;
  std::vector<float> prompt_logprobs;
  std::vector<int32_t> tokens;
  std::optional<FinishReason> finish;
  std::vector<Acceptance> acceptances;  // Of each step.

  void Add(const Progress& progress) {
    EXPECT_FALSE(finish) << "A stream goes on after its end.";
    for (const Outcome& scored : progress.scored) prompt_logprobs.push_back(scored.token.logprob);
    for (const Outcome& sampled : progress.sampled) tokens.push_back(sampled.token.id);
    finish = progress.finish;
    acceptances.push_back(progress.acceptance);
  }
};

inline Stream Undisturbed(const Request& request, int64_t max_model_len) {
  Stream stream;
  uint64_t context = 0;
  for (int64_t at = 0; const int32_t token : request.prompt) {
    if (at++ >= request.score_from.value_or(max_model_len)) {
      stream.prompt_logprobs.push_back(Logprob(context, token));
    }
    context = Mix(context, token);
  }
  if (request.max_tokens == 0) stream.finish = FinishReason::kLength;
  while (!stream.finish) {
    const int32_t token = NextToken(context, request.sampling, std::ssize(stream.tokens));
    stream.tokens.push_back(token);
    context = Mix(context, token);
    const int64_t count = std::ssize(stream.tokens);
    if (std::ranges::count(request.stop_tokens, token) > 0) {
      stream.finish = FinishReason::kStop;
    } else if (count == request.max_tokens || std::ssize(request.prompt) + count == max_model_len) {
      stream.finish = FinishReason::kLength;
    }
  }
  return stream;
}

// Runs steps on page tables, a cache and snapshots, as a worker does. The runs of one step are
// simultaneous: none sees what another writes.
class FakeRing {
 public:
  explicit FakeRing(const model::EngineConfig& engine)
      : engine_(engine),
        slots_(engine.max_num_seqs),
        pages_(engine.cache_pages),
        snapshots_(engine.snapshots) {}

  StepResult Run(const Step& step) {
    StepResult result{.number = step.number};
    const std::vector<Page> before = pages_;
    int64_t rows = 0;
    for (const Step::Run& run : step.runs) {
      rows += run.rows() + run.max_drafts;
      Feed(run, Prepare(run, before), result.tokens);
      if (run.max_drafts > 0) result.acceptances.push_back(Verify(run, result.tokens));
    }
    for (int32_t pass = 1; pass < step.passes; ++pass) {
      for (const Step::Run& run : step.runs) {
        EXPECT_TRUE(run.tokens.empty() && run.sample && run.max_drafts == 0 && !run.save);
        EXPECT_LT(slots_[run.slot].length, engine_.max_model_len);
        Feed(run, slots_[run.slot].window, result.tokens);
      }
    }
    result.took = step.passes * kPassTime;
    for (const Step::Run& run : step.runs) {
      if (!run.save) continue;
      EXPECT_GE(slots_[run.slot].length, slots_[run.slot].silent_until);
      snapshots_.at(*run.save) = slots_[run.slot].window;
    }
    EXPECT_LE(rows, engine_.max_num_batched_tokens);
    return result;
  }

  std::function<Acceptance(int32_t allowed, uint64_t context)> judge = [](int32_t allowed,
                                                                          uint64_t context) {
    const auto drafted = std::min(allowed, static_cast<int32_t>(Mix(context, 1) % 12));
    return Acceptance{drafted, std::min(drafted, static_cast<int32_t>(Mix(context, 2) % 8))};
  };

 private:
  struct Slot {
    std::vector<int32_t> pages;
    int64_t length = 0;
    int32_t last_token = 0;
    uint64_t window = 0;
    int64_t output_count = 0;
    int64_t silent_until = 0;
  };
  using Page = std::array<int32_t, kPageTokens>;

  // Returns the context, as the pages have it.
  uint64_t Prepare(const Step::Run& run, const std::vector<Page>& pages) {
    Slot& slot = slots_.at(run.slot);
    slot.pages.resize(run.first_page);
    slot.pages.insert(slot.pages.end(), run.pages.begin(), run.pages.end());
    EXPECT_LE(std::ssize(slot.pages), engine_.pages_per_sequence());
    if (run.first_page == 0) slot.silent_until = 0;
    if (!run.tokens.empty()) slot.length = run.position;
    if (slot.length == 0) slot.window = 0;
    if (run.restore) slot.window = snapshots_.at(*run.restore);
    if (run.penalties) {
      slot.output_count = 0;
      for (const auto& [token, use] : *run.penalties) slot.output_count += use.output_count;
    }
    uint64_t context = 0;
    for (int64_t at = 0; at < slot.length; ++at) {
      context = Mix(context, pages.at(slot.pages.at(at / kPageTokens))[at % kPageTokens]);
    }
    if (engine_.snapshots > 0) {
      EXPECT_EQ(slot.window, context);
    }
    return context;
  }

  void Feed(const Step::Run& run, uint64_t context, std::vector<ScoredToken>& outputs) {
    Slot& slot = slots_.at(run.slot);
    for (int64_t i = 0; i < run.rows(); ++i) {
      const int32_t token = run.tokens.empty() ? slot.last_token : run.tokens[i];
      pages_.at(slot.pages.at(slot.length / kPageTokens))[slot.length % kPageTokens] = token;
      ++slot.length;
      slot.window = context = Mix(context, token);
      if (i < std::ssize(run.targets)) {
        EXPECT_GE(slot.length, slot.silent_until);
        outputs.push_back({run.targets[i], Logprob(context, run.targets[i])});
      }
    }
    if (run.sample) {
      EXPECT_GE(slot.length, slot.silent_until);
      outputs.push_back(
          {slot.last_token = NextToken(context, run.sampling, slot.output_count++), 0});
    }
    slot.silent_until = std::max(slot.silent_until, slot.length + run.silent_after);
  }

  // Rejected drafts leave wrong tokens behind them in the pages.
  Acceptance Verify(const Step::Run& run, std::vector<ScoredToken>& outputs) {
    Slot& slot = slots_.at(run.slot);
    EXPECT_TRUE(run.tokens.empty() && !run.sampling.penalised());
    EXPECT_LE(run.max_drafts, engine_.speculation.max_drafts);
    EXPECT_LE(slot.length + run.max_drafts, engine_.max_model_len);
    for (int64_t at = slot.length; at < slot.length + run.max_drafts; ++at) {
      pages_.at(slot.pages.at(at / kPageTokens))[at % kPageTokens] = -1;
    }
    const Acceptance acceptance = judge(run.max_drafts, slot.window);
    for (int32_t i = 0; i < acceptance.accepted; ++i) Feed(run, slot.window, outputs);
    return acceptance;
  }

  model::EngineConfig engine_;
  std::vector<Slot> slots_;
  std::vector<Page> pages_;
  std::vector<uint64_t> snapshots_;
};

class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  int64_t operator()(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(Mix(seed_, ++thrown_) % (most - least + 1));
  }

 private:
  uint64_t seed_;
  uint64_t thrown_ = 0;
};

}  // namespace ringlet::coordinator
