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
        penalties_(PenaltiesOf(shard, index)) {}

  // Null unless the request has logits processing.
  RINGLET_HOST_DEVICE static PenaltyState* PenaltiesOf(const LogitShard& shard, int64_t index) {
    const LogitRequest& request = shard.requests[index];
    const bool processed = request.target == LogitRequest::kSample && request.sampling.processed();
    return processed ? shard.penalties.Row(shard.rows[request.row].slot) : nullptr;
  }

  constexpr bool processed() const { return penalties_ != nullptr; }
  constexpr const Sampling& sampling() const { return request_.sampling; }
  constexpr int32_t position() const { return position_; }  // Of the token to be sampled.
  constexpr const float* own() const { return own_; }       // The model's.

  constexpr float operator[](int64_t i) const {
    if (!processed()) return own_[i];
    const PenaltyState use = penalties_[i];
    if (use.stops && position_ < sampling().min_length) return kRuledOut;
    float logit = own_[i] + use.bias;
    if (use.in_prompt || use.output_count > 0) {
      const float penalty = sampling().repetition_penalty;
      logit = logit > 0 ? logit / penalty : logit * penalty;
    }
    if (use.output_count == 0) return logit;
    return logit - sampling().frequency_penalty * static_cast<float>(use.output_count) -
           sampling().presence_penalty;
  }

 private:
  LogitRequest request_;
  const float* own_;
  int32_t position_;
  const PenaltyState* penalties_;
};

// Gumbel-max sampling: the token with the highest scaled logit plus noise follows the softmax, and
// the best of each share is all that ranks need to exchange. This looks at every `stride`th token
// of a share, from its `first`.
RINGLET_HOST_DEVICE void SampleGumbelMax(const ProcessedLogits& logits, Extent<Vocabulary> tokens,
                                         int64_t first, int64_t stride, uint32_t lowest_key,
                                         Candidate& best) {
  const uint64_t stream = Mix(Mix(0, logits.sampling().seed), logits.position());
  const double coldness = 1.0 / logits.sampling().temperature;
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

// What a token adds to a round's histogram, and where.
struct BinShare {
  uint32_t bin = 0;
  int64_t amount = 0;
};
RINGLET_HOST_DEVICE BinShare ShareOf(float logit, float temperature, const Cutoff& cutoff,
                                     Cutoff::Filter filter, int round) {
  // Probabilities are summed as integers, so the cutoff is the same however the vocabulary is
  // split. The likeliest token has this mass, which leaves room for 2^22 tokens.
  constexpr float kFullMass = 0x1p40F;
  constexpr float kLeastExponent = -28;  // Below it, a mass rounds to zero.
  const uint32_t fixed_bits = round == 0 ? 0 : ~uint32_t{0} << (ShiftOf(round) + 8);
  const uint32_t key = OrderKey(logit);
  if (((key ^ cutoff.prefix) & fixed_bits) != 0 || key < cutoff.floor) return {};
  const auto bin = static_cast<uint32_t>((key >> ShiftOf(round)) % Cutoff::kBins);
  if (filter == Cutoff::Filter::kTopK) return {bin, 1};
  const float exponent = (logit - cutoff.max_logit) / temperature;
  if (exponent > kLeastExponent && exponent <= 0)
    return {bin, static_cast<int64_t>(std::exp(exponent) * kFullMass)};
  return {};
}

RINGLET_HOST_DEVICE void NarrowCutoff(const int64_t* counts, const Sampling& sampling,
                                      Cutoff::Filter filter, int round, Cutoff& cutoff) {
  if (round == 0) {
    int64_t total = 0;
    for (int64_t bin = 0; bin < Cutoff::kBins; ++bin) total += counts[bin];
    const auto share = std::llround(static_cast<double>(total) * sampling.top_p);
    const int64_t wanted = filter == Cutoff::Filter::kTopK ? sampling.top_k : share;
    cutoff.wanted = std::min(std::max<int64_t>(wanted, 1), total);
    cutoff.prefix = 0;
  }
  uint32_t bin = Cutoff::kBins - 1;
  for (; bin > 0 && counts[bin] < cutoff.wanted; --bin) cutoff.wanted -= counts[bin];
  cutoff.prefix |= bin << ShiftOf(round);
  if (round == Cutoff::kRounds - 1) cutoff.floor = cutoff.prefix;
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
  return {best->token, LogSoftmax(candidates, index)(best->logit)};
}

RINGLET_HOST_DEVICE void Remember(const LogitShard& shard, int64_t index, int32_t token,
                                  const Sequences& sequences) {
  if (shard.requests[index].target != LogitRequest::kSample) return;
  sequences.last_tokens[shard.rows[shard.requests[index].row].slot] = token;
  PenaltyState* penalties = ProcessedLogits::PenaltiesOf(shard, index);
  if (penalties == nullptr || !shard.tokens.contains(token)) return;
  uint16_t& output_count = penalties[token - shard.tokens.begin].output_count;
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
