#pragma once

#include <cstdint>

#include "core/extent.h"
#include "core/sampling.h"
#include "kernels/ops/op.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/rules/exp_sum.h"

namespace ringlet::kernels {

// A row whose logits are wanted.
struct LogitRequest {
  static constexpr int32_t kSample = -1;
  static constexpr int32_t kUnmasked = -1;

  int32_t row = 0;
  int32_t target = kSample;  // A token to score, or kSample to sample one.
  Sampling sampling;
  int32_t top_logprobs = 0;
  // For the row of a draft token: which of its sequence's it is, from 1 on. The requests of those
  // before it come just before this one.
  int32_t draft = 0;
  int32_t limit = 0;         // Drafts do not take a shorter sequence past this length.
  int32_t mask = kUnmasked;  // Its row of LogitShard::masks.
};

// In place of a token's id, for a row whose sample does not count.
inline constexpr int32_t kRejected = -1;   // Its token is not what the row before it sampled.
inline constexpr int32_t kUndrafted = -2;  // It is idle, or past its limit.

// What one rank's share of the vocabulary offers for one request. Ranks exchange these by adding
// tables that are zero except for their own, as integers.
struct alignas(8) Candidate {
  double score = 0;  // The highest wins; -infinity if this share has nothing to offer.
  int32_t token = 0;
  float logit = 0;  // The model's own, before logits processing.
  float max_processed = 0;
  int32_t unused = 0;  // Padding would be added up too.
  ExpSum total;        // Of the model's own logits.
};

// The search for the lowest logit that a request's filters keep. It fixes one byte of that logit
// per round, from a histogram that is summed over the ranks.
struct Cutoff {
  enum class Filter { kTopK, kTopP };
  static constexpr int kRounds = 4;
  static constexpr int64_t kBins = 256;

  float max_logit = 0;  // After logits processing, as are all logits here.
  uint32_t floor = 0;   // Order key of the lowest logit kept by the filters that have finished.
  uint32_t prefix = 0;  // The bytes that the current search has fixed.
  int64_t wanted = 0;   // Count or probability still to be covered among keys with that prefix.
};

// The highest logits of one rank's share, as many as a request's top-k, the lowest last. These
// decide all of its filters. Ranks exchange them as they do candidates.
struct alignas(8) Shortlist {
  static constexpr int32_t kLength = 64;

  int32_t count = 0;
  int32_t more_ties = 0;  // With the lowest, that did not fit.
  float logits[kLength] = {};
};

// The logits of one rank, for up to kLogitRows requests.
struct LogitShard {
  Matrix<const float> logits;  // [requests, tokens.size()]
  Extent<Vocabulary> tokens;
  DeviceSpan<const LogitRequest> requests;
  DeviceSpan<const TokenRow> rows;  // Those of the step, which the requests name.
  // [slots, tokens.size()]. Only requests with logits processing touch it.
  Matrix<PenaltyState> penalties;
  // A bit for each of `tokens`, the lowest first. A token whose bit is clear cannot be sampled.
  Matrix<const uint32_t> masks;
};

// worker/sampling/sampler.h says how these fit together.
struct SamplingOps : virtual OpTable {
  // y[i] = x[requests[i].row].
  Op<void(TypedInput x, DeviceSpan<const LogitRequest> requests, Matrix<float> y)> GatherRows{
      this, "GatherRows"};

  // Writes column `rank` of candidates [requests, ranks], and zeroes the rest. With no cutoffs the
  // filters are ignored. The noise is a function of the seed, the position and the token id alone.
  Op<void(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Rank rank,
          Matrix<Candidate> candidates)>
      ProposeTokens{this, "ProposeTokens"};

  // Starts the cutoffs from every rank's candidates, keeping all tokens.
  Op<void(Matrix<const Candidate> candidates, DeviceSpan<Cutoff> cutoffs)> BeginCutoffs{
      this, "BeginCutoffs"};

  // One round of a search: bins [requests, Cutoff::kBins] are counted, then summed over the ranks
  // by the caller, then used to narrow. A request that does not use the filter is left alone.
  Op<void(const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs, Cutoff::Filter filter,
          int round, Matrix<int64_t> bins)>
      CountBins{this, "CountBins"};
  Op<void(Matrix<const int64_t> bins, DeviceSpan<const LogitRequest> requests,
          Cutoff::Filter filter, int round, DeviceSpan<Cutoff> cutoffs)>
      NarrowCutoffs{this, "NarrowCutoffs"};

  // In place of that search, for requests that Shortlist serves. The first writes column `rank` of
  // lists [requests, ranks], and zeroes the rest. The second takes their sum over the ranks.
  Op<void(const LogitShard& shard, Rank rank, Matrix<Shortlist> lists)> ListLogits{this,
                                                                                   "ListLogits"};
  Op<void(Matrix<const Shortlist> lists, DeviceSpan<const LogitRequest> requests,
          DeviceSpan<Cutoff> cutoffs)>
      CutOffLists{this, "CutOffLists"};

  // Takes each request's best candidate, or marks it as kRejected or kUndrafted. It remembers the
  // samples that count in `sequences` and shard.penalties, and folds the tokens into `digest` [1].
  // A logit of -infinity rules its token out. If that leaves none, or if any logit is NaN or
  // +infinity, the log-probability is NaN.
  Op<void(const LogitShard& shard, Matrix<const Candidate> candidates, const Sequences& sequences,
          DeviceSpan<ScoredToken> chosen, DeviceSpan<uint64_t> digest)>
      ChooseTokens{this, "ChooseTokens"};

  // Row i of `top_tokens` [requests, kMaxTopLogprobs] begins with requests[i].top_logprobs of this
  // share's tokens, as StepResult describes them. The rest is left as it is.
  Op<void(const LogitShard& shard, Matrix<const Candidate> candidates,
          Matrix<ScoredToken> top_tokens)>
      TopLogprobs{this, "TopLogprobs"};
};

}  // namespace ringlet::kernels
