#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/hash.h"
#include "core/host_device.h"
#include "kernels/ops/sampling.h"

// What every back end's sampling computes in the same way.
namespace ringlet::kernels {

inline constexpr float kRuledOut = -std::numeric_limits<float>::infinity();

// An unsigned number that sorts as the value does.
constexpr uint32_t OrderKey(float value) {
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);  // Makes -0 and +0 one key.
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}

constexpr bool Uses(const LogitRequest& request, Cutoff::Filter filter) {
  return request.target == LogitRequest::kSample &&
         (filter == Cutoff::Filter::kTopK ? request.sampling.uses_top_k()
                                          : request.sampling.uses_top_p());
}

RINGLET_HOST_DEVICE int LeadingOnes(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __clzll(~bits);
#else
  return std::countl_one(bits);
#endif
}

constexpr int ShiftOf(int round) { return 8 * (Cutoff::kRounds - 1 - round); }

// `cutoffs` is empty while the filters are ignored.
RINGLET_HOST_DEVICE uint32_t LowestKeptKey(DeviceSpan<const Cutoff> cutoffs, int64_t index,
                                           const Sampling& sampling) {
  if (cutoffs.size == 0) return 0;
  const Cutoff& cutoff = cutoffs[index];
  if (!sampling.uses_min_p()) return cutoff.floor;
  const float lowest = cutoff.max_logit + sampling.temperature * std::log(sampling.min_p);
  return std::max(cutoff.floor, OrderKey(lowest));
}

// One request's logits in a share of the vocabulary, after logits processing.
class ProcessedLogits {
 public:
  RINGLET_HOST_DEVICE ProcessedLogits(const LogitShard& shard, int64_t index)
      : request_(shard.requests[index]),
        own_(shard.logits.Row(index)),
        position_(shard.rows[request_.row].position + 1),
        penalties_(PenaltiesOf(shard, index)),
        mask_(request_.mask == LogitRequest::kUnmasked ? nullptr : shard.masks.Row(request_.mask)),
        first_token_(shard.tokens.begin),
        // ChooseTokens has already counted those that were sampled in an earlier call.
        drafts_(shard.rows.data + request_.row),
        uncounted_(static_cast<int32_t>(std::min<int64_t>(request_.draft, index))) {
    for (int32_t back = 0; back < uncounted_; ++back) draft_bits_ |= BitOf(drafts_[-back].token);
  }

  // Null unless the request has logits processing.
  RINGLET_HOST_DEVICE static PenaltyState* PenaltiesOf(const LogitShard& shard, int64_t index) {
    const LogitRequest& request = shard.requests[index];
    const bool processed = request.target == LogitRequest::kSample && request.sampling.processed();
    return processed ? shard.penalties.Row(shard.rows[request.row].slot) : nullptr;
  }

  constexpr bool processed() const { return penalties_ != nullptr || mask_ != nullptr; }
  constexpr const Sampling& sampling() const { return request_.sampling; }
  constexpr int32_t position() const { return position_; }  // Of the token to be sampled.
  constexpr const float* own() const { return own_; }       // The model's.

  constexpr float operator[](int64_t i) const {
    if (mask_ != nullptr && (mask_[i >> 5] >> (i & 31) & 1) == 0) return kRuledOut;
    if (penalties_ == nullptr) return own_[i];
    const PenaltyState use = penalties_[i];
    if (use.stops && position_ < sampling().min_length) return kRuledOut;
    float logit = own_[i] + use.bias;
    const int32_t outputs = OutputCount(use, first_token_ + i);
    if (use.in_prompt || outputs > 0) {
      const float penalty = sampling().repetition_penalty;
      logit = logit > 0 ? logit / penalty : logit * penalty;
    }
    if (outputs == 0) return logit;
    return logit - sampling().frequency_penalty * static_cast<float>(outputs) -
           sampling().presence_penalty;
  }

 private:
  static constexpr uint64_t BitOf(int64_t token) { return uint64_t{1} << (token & 63); }

  // As if the drafts up to this row had been accepted.
  constexpr int32_t OutputCount(PenaltyState use, int64_t token) const {
    int32_t count = use.output_count;
    if ((draft_bits_ & BitOf(token)) == 0) return count;
    for (int32_t back = 0; back < uncounted_; ++back) count += drafts_[-back].token == token;
    return std::min<int32_t>(count, std::numeric_limits<uint16_t>::max());
  }

  LogitRequest request_;
  const float* own_;
  int32_t position_;
  const PenaltyState* penalties_;
  const uint32_t* mask_;
  int64_t first_token_;
  const TokenRow* drafts_;  // The last of them.
  int32_t uncounted_;
  uint64_t draft_bits_ = 0;  // Spares most tokens the search.
};

// Gumbel-max sampling: the token with the highest scaled logit plus noise follows the softmax, and
// the best of each share is all that ranks need to exchange. This looks at every `stride`th token
// of a share, from its `first`.
RINGLET_HOST_DEVICE void SampleGumbelMax(const ProcessedLogits& logits, Extent<Vocabulary> tokens,
                                         int64_t first, int64_t stride, uint32_t lowest_key,
                                         Candidate& best) {
  const uint64_t stream = Mix(Mix(0, logits.sampling().seed), logits.position());
  const double coldness = 1.0 / logits.sampling().temperature;
  lowest_key = std::max(lowest_key, OrderKey(kRuledOut) + 1);
  for (int64_t token = tokens.begin + first; token < tokens.end; token += stride) {
    const float logit = logits[token - tokens.begin];
    if (OrderKey(logit) < lowest_key) continue;
    const uint64_t bits = Mix(stream, token);
    const double scaled = logit * coldness;
    // The noise is at most -log(1 - uniform), which the leading bits bound. That spares all but a
    // few tokens the logarithms.
    if (scaled + (LeadingOnes(bits) + 1) * std::numbers::ln2 < best.score) continue;
    const double uniform = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
    const double score = scaled - std::log(-std::log(uniform));
    if (score > best.score) {
      best.score = score;
      best.token = static_cast<int32_t>(token);
      best.logit = logits.own()[token - tokens.begin];
    }
  }
}

constexpr float LargestProcessed(Matrix<const Candidate> candidates, int64_t index) {
  float largest = kRuledOut;
  for (int64_t rank = 0; rank < candidates.cols; ++rank)
    largest = std::max(largest, candidates.Row(index)[rank].max_processed);
  return largest;
}

// A token's count, or its probability. Those are summed as integers, so the cutoff is the same
// however the vocabulary is split.
RINGLET_HOST_DEVICE int64_t AmountOf(float logit, float temperature, const Cutoff& cutoff,
                                     Cutoff::Filter filter) {
  constexpr float kFullMass = 0x1p40F;   // The likeliest token's. It leaves room for 2^22 tokens.
  constexpr float kLeastExponent = -28;  // Below it, a mass rounds to zero.
  if (filter == Cutoff::Filter::kTopK) return 1;
  const float exponent = (logit - cutoff.max_logit) / temperature;
  if (exponent > kLeastExponent && exponent <= 0)
    return static_cast<int64_t>(std::exp(exponent) * kFullMass);
  return 0;
}

// What a token adds to a round's histogram, and where.
struct BinShare {
  uint32_t bin = 0;
  int64_t amount = 0;
};
RINGLET_HOST_DEVICE BinShare ShareOf(float logit, float temperature, const Cutoff& cutoff,
                                     Cutoff::Filter filter, int round) {
  const uint32_t fixed_bits = round == 0 ? 0 : ~uint32_t{0} << (ShiftOf(round) + 8);
  const uint32_t key = OrderKey(logit);
  if (((key ^ cutoff.prefix) & fixed_bits) != 0 || key < cutoff.floor) return {};
  const auto bin = static_cast<uint32_t>((key >> ShiftOf(round)) % Cutoff::kBins);
  return {bin, AmountOf(logit, temperature, cutoff, filter)};
}

// Of the `total` count or probability, how much a filter keeps.
RINGLET_HOST_DEVICE int64_t WantedOf(int64_t total, const Sampling& sampling,
                                     Cutoff::Filter filter) {
  const auto share = std::llround(static_cast<double>(total) * sampling.top_p);
  const int64_t wanted = filter == Cutoff::Filter::kTopK ? sampling.top_k : share;
  return std::min(std::max<int64_t>(wanted, 1), total);
}

RINGLET_HOST_DEVICE void NarrowCutoff(const int64_t* counts, const Sampling& sampling,
                                      Cutoff::Filter filter, int round, Cutoff& cutoff) {
  if (round == 0) {
    int64_t total = 0;
    for (int64_t bin = 0; bin < Cutoff::kBins; ++bin) total += counts[bin];
    cutoff.wanted = WantedOf(total, sampling, filter);
    cutoff.prefix = 0;
  }
  uint32_t bin = Cutoff::kBins - 1;
  for (; bin > 0 && counts[bin] < cutoff.wanted; --bin) cutoff.wanted -= counts[bin];
  cutoff.prefix |= bin << ShiftOf(round);
  if (round == Cutoff::kRounds - 1) cutoff.floor = cutoff.prefix;
}

// How many logits each rank lists for a request. It is over Shortlist::kLength if no list serves.
constexpr int32_t ListLengthFor(const LogitRequest& request) {
  const Sampling& sampling = request.sampling;
  if (request.target != LogitRequest::kSample) return 0;
  if (sampling.uses_top_k()) return sampling.top_k;
  return sampling.uses_top_p() ? Shortlist::kLength + 1 : sampling.uses_min_p() ? 1 : 0;
}

// Finds the same cutoff as the histograms would. The caller looks at every `stride`th logit from
// its `first`, and add_up(number) sums a number over all callers.
template <class AddUp>
RINGLET_HOST_DEVICE Cutoff CutoffOfLists(DeviceSpan<const Shortlist> lists,
                                         const LogitRequest& request, int first, int stride,
                                         const AddUp& add_up) {
  Cutoff cutoff{.max_logit = kRuledOut};
  for (int64_t rank = 0; rank < lists.size; ++rank) {
    for (int i = 0; i < lists[rank].count; ++i)
      cutoff.max_logit = std::max(cutoff.max_logit, lists[rank].logits[i]);
  }
  for (const Cutoff::Filter filter : {Cutoff::Filter::kTopK, Cutoff::Filter::kTopP}) {
    if (!Uses(request, filter)) continue;
    const auto amount_from = [&](uint32_t key) {
      int64_t amount = 0;
      for (int64_t rank = 0; rank < lists.size; ++rank) {
        const Shortlist& list = lists[rank];
        for (int i = first; i < list.count; i += stride) {
          if (OrderKey(list.logits[i]) < std::max(key, cutoff.floor)) continue;
          amount += (i + 1 == list.count ? 1 + list.more_ties : 1) *
                    AmountOf(list.logits[i], request.sampling.temperature, cutoff, filter);
        }
      }
      return add_up(amount);
    };
    const int64_t wanted = WantedOf(amount_from(0), request.sampling, filter);
    uint32_t key = 0;
    for (uint32_t bit = uint32_t{1} << 31; bit > 0; bit /= 2)
      key |= amount_from(key | bit) >= wanted ? bit : 0;
    cutoff.floor = key;
  }
  return cutoff;
}

// Turns one request's logits into logprobs over the whole vocabulary.
class LogSoftmax {
 public:
  RINGLET_HOST_DEVICE LogSoftmax(Matrix<const Candidate> candidates, int64_t index) {
    ExpSum total;
    for (int64_t rank = 0; rank < candidates.cols; ++rank)
      total.Add(candidates.Row(index)[rank].total);
    base_ = total.base();
    log_total_ = total.empty() ? std::numeric_limits<double>::quiet_NaN() : total.LogAboveBase();
  }

  constexpr float operator()(float logit) const {
    const double logprob = logit - base_ - log_total_;
    return logprob > 0 ? 0 : static_cast<float>(logprob);  // The total was rounded.
  }

 private:
  double base_ = 0;
  double log_total_ = 0;
};

// The lower rank wins a tie.
RINGLET_HOST_DEVICE ScoredToken BestCandidate(Matrix<const Candidate> candidates, int64_t index) {
  const Candidate* best = candidates.Row(index);
  for (const Candidate* offer = best; offer < candidates.Row(index + 1); ++offer) {
    if (offer->score > best->score) best = offer;
  }
  // Logits processing has left no token.
  if (best->score == kRuledOut && best->logit != kRuledOut)
    return {best->token, std::numeric_limits<float>::quiet_NaN()};
  return {best->token, LogSoftmax(candidates, index)(best->logit)};
}

// ChooseTokens for one request, whose best candidate is `chosen`. Call it for each in turn.
RINGLET_HOST_DEVICE void Remember(const LogitShard& shard, int64_t index, ScoredToken& chosen,
                                  const Sequences& sequences, uint64_t& digest) {
  const LogitRequest& request = shard.requests[index];
  const TokenRow& row = shard.rows[request.row];
  if (row.idle() ||
      (row.position - request.draft < request.limit && request.limit <= row.position)) {
    chosen = {kUndrafted};
    return;
  }
  if (request.draft > 0 && (sequences.lengths[row.slot] != row.position ||
                            sequences.last_tokens[row.slot] != row.token)) {
    chosen = {kRejected};
    return;
  }
  digest = Mix(digest, chosen.id);
  if (request.target != LogitRequest::kSample) return;
  sequences.last_tokens[row.slot] = chosen.id;
  sequences.lengths[row.slot] = row.position + 1;
  PenaltyState* penalties = ProcessedLogits::PenaltiesOf(shard, index);
  if (penalties == nullptr || !shard.tokens.contains(chosen.id)) return;
  uint16_t& output_count = penalties[chosen.id - shard.tokens.begin].output_count;
  if (output_count < std::numeric_limits<uint16_t>::max()) ++output_count;
}

// Sorts a share's tokens by their logits, the lower index winning a tie. It is never 0.
constexpr uint64_t Standing(const float* logits, int64_t index) {
  return uint64_t{OrderKey(logits[index])} << 32 | ~static_cast<uint32_t>(index);
}

constexpr ScoredToken TokenAt(uint64_t standing, const float* logits, Extent<Vocabulary> tokens,
                              const LogSoftmax& log_softmax) {
  if (standing == 0) return {ScoredToken::kNone};
  const uint32_t index = ~static_cast<uint32_t>(standing);
  return {static_cast<int32_t>(tokens.begin + index), log_softmax(logits[index])};
}

}  // namespace ringlet::kernels
