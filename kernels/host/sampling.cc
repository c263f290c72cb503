#include "kernels/ops/rules/sampling.h"

#include <algorithm>
#include <array>

#include "core/tiles.h"
#include "kernels/host/host_backend.h"

namespace ringlet::kernels {
namespace {

void ProposeTokens(HostBackend& host, const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs,
                   Rank rank, Matrix<Candidate> candidates) {
  host.Zero(candidates.Flat());
  for (int64_t i = 0; i < shard.requests.size; ++i) {
    Candidate& best = candidates.Row(i)[Index(rank)];
    best = {.score = kRuledOut, .max_processed = kRuledOut};
    if (shard.tokens.empty()) continue;
    const LogitRequest& request = shard.requests[i];
    const ProcessedLogits logits(shard, i);
    const int64_t count = shard.logits.cols;
    for (int64_t first = 0; first < count; first += kVocabularyUnit) {
      const auto [largest, sum] =
          host.MaxAndSumExp(logits.own() + first, std::min(kVocabularyUnit, count - first));
      best.total.Add(ExpSum::OfCell(largest, sum));
      if (!logits.processed()) best.max_processed = std::max(best.max_processed, largest);
    }
    for (int64_t t = 0; logits.processed() && t < count; ++t) {
      best.max_processed = std::max(best.max_processed, logits[t]);
    }

    int64_t token = request.target;
    if (token == LogitRequest::kSample && !request.sampling.greedy()) {
      SampleGumbelMax(logits, shard.tokens, 0, 1, LowestKeptKey(cutoffs, i, request.sampling),
                      best);
      continue;
    }
    if (token == LogitRequest::kSample) {
      int64_t first = 0;
      while (first < count && logits[first] != best.max_processed) ++first;
      token = shard.tokens.begin + first;
    }
    if (shard.tokens.contains(token)) {
      best.token = static_cast<int32_t>(token);
      best.score = logits[token - shard.tokens.begin];
      best.logit = logits.own()[token - shard.tokens.begin];
    }
  }
}

void BeginCutoffs(HostBackend&, Matrix<const Candidate> candidates, DeviceSpan<Cutoff> cutoffs) {
  for (int64_t i = 0; i < candidates.rows; ++i) {
    cutoffs[i] = {.max_logit = LargestProcessed(candidates, i)};
  }
}

void CountBins(HostBackend& host, const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs,
               Cutoff::Filter filter, int round, Matrix<int64_t> bins) {
  host.Zero(bins.Flat());
  for (int64_t i = 0; i < shard.requests.size; ++i) {
    if (!Uses(shard.requests[i], filter)) continue;
    const Cutoff cutoff = cutoffs[i];
    const ProcessedLogits logits(shard, i);
    for (int64_t t = 0; t < shard.logits.cols; ++t) {
      const BinShare share =
          ShareOf(logits[t], logits.sampling().temperature, cutoff, filter, round);
      if (share.amount > 0) bins.Row(i)[share.bin] += share.amount;
    }
  }
}

void NarrowCutoffs(HostBackend&, Matrix<const int64_t> bins,
                   DeviceSpan<const LogitRequest> requests, Cutoff::Filter filter, int round,
                   DeviceSpan<Cutoff> cutoffs) {
  for (int64_t i = 0; i < requests.size; ++i) {
    if (!Uses(requests[i], filter)) continue;
    NarrowCutoff(bins.Row(i), requests[i].sampling, filter, round, cutoffs[i]);
  }
}

void ChooseTokens(HostBackend&, const LogitShard& shard, Matrix<const Candidate> candidates,
                  const Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                  DeviceSpan<uint64_t> digest) {
  for (int64_t i = 0; i < shard.requests.size; ++i) {
    chosen[i] = BestCandidate(candidates, i);
    Remember(shard, i, chosen[i].id, sequences);
    digest[0] = Mix(digest[0], chosen[i].id);
  }
}

void TopLogprobs(HostBackend&, const LogitShard& shard, Matrix<const Candidate> candidates,
                 Matrix<ScoredToken> top_tokens) {
  for (int64_t i = 0; i < shard.requests.size; ++i) {
    const int32_t wanted = shard.requests[i].top_logprobs;
    if (wanted == 0) continue;
    const float* logits = shard.logits.Row(i);
    std::array<uint64_t, kMaxTopLogprobs> best{};
    for (int64_t t = 0; t < shard.logits.cols; ++t) {
      const uint64_t standing = Standing(logits, t);
      int32_t place = wanted - 1;
      if (standing < best[place]) continue;
      for (; place > 0 && best[place - 1] < standing; --place) best[place] = best[place - 1];
      best[place] = standing;
    }
    const LogSoftmax log_softmax(candidates, i);
    for (int32_t place = 0; place < wanted; ++place) {
      top_tokens.Row(i)[place] = TokenAt(best[place], logits, shard.tokens, log_softmax);
    }
  }
}

}  // namespace

void BindSampling(HostBackend& host) {
  host.ProposeTokens.Bind(ProposeTokens, host);
  host.BeginCutoffs.Bind(BeginCutoffs, host);
  host.CountBins.Bind(CountBins, host);
  host.NarrowCutoffs.Bind(NarrowCutoffs, host);
  host.ChooseTokens.Bind(ChooseTokens, host);
  host.TopLogprobs.Bind(TopLogprobs, host);
}

}  // namespace ringlet::kernels
