#pragma once

#include <cstdint>

#include "core/extent.h"
#include "core/sampling.h"
#include "kernels/ops/router.h"
#include "kernels/ops/rules/exp_sum.h"
#include "kernels/ops/views.h"

// The compound operands of Backend's operations.
namespace ringlet::kernels {

// What the device remembers of each sequence from one step to the next, by slot.
struct Sequences {
  DeviceSpan<int32_t> last_tokens;
  DeviceSpan<int32_t> lengths;
  Matrix<int32_t> pages;  // [slots, pages of the longest sequence]
};

// One token of a step. The rows of a sequence are adjacent and in order.
struct TokenRow {
  static constexpr int32_t kContinue = -1;

  int32_t slot = 0;
  int32_t token = 0;  // kContinue: ResolveRows fills in the token and the position.
  int32_t position = 0;
};

// A rank's heads in one layer. Query head h reads KV head h / group, in the model's numbering.
struct HeadLayout {
  Extent<QueryHeads> queries;
  Extent<KvHeads> kv;
  int64_t group = 1;
};

struct RouterInputs {
  Matrix<const float> logits;    // [rows, routed experts]; no columns for a dense MLP.
  DeviceSpan<const float> bias;  // Added to the scores for picking. It may be empty.
  DeviceSpan<const int32_t>
      table;  // [vocabulary, picks]. Unless it is empty, it does the picking...
  DeviceSpan<const TokenRow> rows;  // ...by the tokens of these.
};

// A step's picks, grouped by expert: expert e has picks [offsets[e], offsets[e + 1]), by rising
// row.
struct Routing {
  struct Assignment {
    int32_t expert = 0;
    int32_t row = 0;
    float weight = 0;
  };

  DeviceSpan<int32_t> offsets;         // [experts + 1]
  DeviceSpan<Assignment> assignments;  // [rows * picks per row]
  DeviceSpan<Assignment>
      scratch;                 // As long as `picks`. Route may leave notes in it for ExpertsDown.
  DeviceSpan<int64_t> totals;  // [experts] or empty. Route adds to each its number of picks.
};

// A rank's channels of one expert; there may be none.
struct Expert {
  Weight gate;  // [channels, hidden]
  Weight up;    // [channels, hidden]
  Weight down;  // [hidden, channels]
};

// A row whose logits are wanted.
struct LogitRequest {
  static constexpr int32_t kSample = -1;

  int32_t row = 0;
  int32_t target = kSample;  // A token to score, or kSample to draw one.
  Sampling sampling;
  int32_t top_logprobs = 0;
};

// What one rank's share of the vocabulary offers for one request. Ranks exchange these by adding
// tables that are zero except for their own entries, as integers.
struct alignas(8) Candidate {
  double score = 0;  // The highest wins; -infinity if this share has nothing to offer.
  int32_t token = 0;
  float logit = 0;  // The model's own, not steered.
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

  float max_logit = 0;  // Steered, as are all logits here.
  uint32_t floor = 0;   // Order key of the lowest logit kept by the filters that have finished.
  uint32_t prefix = 0;  // The bytes that the current search has fixed.
  int64_t wanted = 0;   // Count or probability still to be covered among keys with that prefix.
};

// The logits of one rank, for up to kLogitRows requests.
struct LogitShard {
  Matrix<const float> logits;  // [requests, tokens.size()]
  Extent<Vocabulary> tokens;
  DeviceSpan<const LogitRequest> requests;
  DeviceSpan<const TokenRow> rows;  // Those of the step, which the requests name.
  Matrix<PenaltyState> penalties;   // [slots, tokens.size()]; only steered draws touch it.
};

}  // namespace ringlet::kernels
