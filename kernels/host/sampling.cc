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
    const bool may_raise = ProcessedLogits::PenaltiesOf(shard, i) != nullptr;  // A mask cannot.
    float most = kRuledOut;
    for (int64_t first = 0; first < count; first += kVocabularyUnit) {
      const int64_t end = std::min(first + kVocabularyUnit, count);
      const auto [largest, sum] = host.MaxAndSumExp(logits.own() + first, end - first);
      best.total.Add(ExpSum::OfCell(largest, sum));
      if (!logits.processed()) {
        most = std::max(most, largest);
      } else if (may_raise || !(largest <= most)) {
        for (int64_t t = first; t < end; ++t) most = std::max(most, logits[t]);
      }
    }
    best.max_processed = most;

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

// Keeps the list sorted, since few logits come high enough to enter it.
void Enter(float logit, int32_t length, Shortlist& list) {
  const uint32_t key = OrderKey(logit);
  if (list.count == length) {
    const uint32_t lowest = OrderKey(list.logits[length - 1]);
    list.more_ties += key == lowest ? 1 : 0;
    if (key <= lowest) return;
    const bool still_lowest = length > 1 && OrderKey(list.logits[length - 2]) == lowest;
    list.more_ties = still_lowest ? list.more_ties + 1 : 0;
    --list.count;
  }
  int32_t place = list.count++;
  for (; place > 0 && OrderKey(list.logits[place - 1]) < key; --place)
    list.logits[place] = list.logits[place - 1];
  list.logits[place] = logit;
}

void ListLogits(HostBackend& host, const LogitShard& shard, Rank rank, Matrix<Shortlist> lists) {
  host.Zero(lists.Flat());
  host.ForEach(shard.requests.size, [&](int64_t i) {
    const int32_t length = ListLengthFor(shard.requests[i]);
    const ProcessedLogits logits(shard, i);
    for (int64_t t = 0; length > 0 && t < shard.logits.cols; ++t)
      Enter(logits[t], length, lists.Row(i)[Index(rank)]);
  });
}

void CutOffLists(HostBackend&, Matrix<const Shortlist> lists,
                 DeviceSpan<const LogitRequest> requests, DeviceSpan<Cutoff> cutoffs) {
  for (int64_t i = 0; i < requests.size; ++i)
    cutoffs[i] = CutoffOfLists({lists.Row(i), lists.cols}, requests[i], 0, 1, std::identity());
}

void ChooseTokens(HostBackend&, const LogitShard& shard, Matrix<const Candidate> candidates,
                  const Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                  DeviceSpan<uint64_t> digest) {
  for (int64_t i = 0; i < shard.requests.size; ++i) {
    chosen[i] = BestCandidate(candidates, i);
    Remember(shard, i, chosen[i], sequences, digest[0]);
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
  host.ListLogits.Bind(ListLogits, host);
  host.CutOffLists.Bind(CutOffLists, host);
  host.ChooseTokens.Bind(ChooseTokens, host);
  host.TopLogprobs.Bind(TopLogprobs, host);
}

}  // namespace ringlet::kernels
