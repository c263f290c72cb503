#include "worker/sampling/sampler.h"

namespace ringlet::worker {
namespace {

struct Needs {
  explicit Needs(std::span<const kernels::LogitRequest> requests) {
    for (const kernels::LogitRequest& request : requests) {
      top_logprobs |= request.top_logprobs > 0;
      if (request.target != kernels::LogitRequest::kSample) continue;
      top_k |= request.sampling.uses_top_k();
      top_p |= request.sampling.uses_top_p();
      min_p |= request.sampling.uses_min_p();
    }
  }

  bool top_k = false;
  bool top_p = false;
  bool min_p = false;
  bool top_logprobs = false;
};

}  // namespace

uint64_t Sampler::KeyOf(std::span<const kernels::LogitRequest> requests) {
  const auto [top_k, top_p, min_p, top_logprobs] = Needs(requests);
  return requests.size() << 4 | top_logprobs << 3 | top_k << 2 | top_p << 1 | min_p;
}

Sampler::Sampler(kernels::Backend& backend, Collective& collective, const PartBuffers& buffers)
    : backend_(backend),
      collective_(collective),
      candidates_(buffers.Span<kernels::Candidate>("candidates")),
      cutoffs_(buffers.Span<kernels::Cutoff>("cutoffs")),
      bins_(buffers.Span<int64_t>("bins")) {}

void Sampler::Run(const kernels::LogitShard& shard, std::span<const kernels::LogitRequest> requests,
                  const kernels::Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                  Matrix<ScoredToken> top_tokens, DeviceSpan<uint64_t> digest) const {
  const auto [top_k, top_p, min_p, top_logprobs] = Needs(requests);
  Matrix<const kernels::Candidate> candidates = GatherProposals(shard, {});
  if (top_k || top_p || min_p) {
    const DeviceSpan<kernels::Cutoff> cutoffs = cutoffs_.First(shard.requests.size);
    backend_.BeginCutoffs(candidates, cutoffs);
    if (top_k) Search(shard, kernels::Cutoff::Filter::kTopK, cutoffs);
    if (top_p) Search(shard, kernels::Cutoff::Filter::kTopP, cutoffs);
    candidates = GatherProposals(shard, cutoffs);
  }
  backend_.ChooseTokens(shard, candidates, sequences, chosen, digest);
  if (top_logprobs) backend_.TopLogprobs(shard, candidates, top_tokens);
}

Matrix<const kernels::Candidate> Sampler::GatherProposals(
    const kernels::LogitShard& shard, DeviceSpan<const kernels::Cutoff> cutoffs) const {
  static_assert(sizeof(kernels::Candidate) % sizeof(int64_t) == 0);
  constexpr int64_t kWords = sizeof(kernels::Candidate) / sizeof(int64_t);
  const Matrix<kernels::Candidate> table =
      Shaped(candidates_, shard.requests.size, collective_.ranks());
  backend_.ProposeTokens(shard, cutoffs, collective_.rank(), table);
  collective_.AllReduce(
      DeviceSpan<int64_t>{reinterpret_cast<int64_t*>(table.data), table.Flat().size * kWords});
  return table;
}

void Sampler::Search(const kernels::LogitShard& shard, kernels::Cutoff::Filter filter,
                     DeviceSpan<kernels::Cutoff> cutoffs) const {
  const Matrix<int64_t> bins = Shaped(bins_, cutoffs.size, kernels::Cutoff::kBins);
  for (int round = 0; round < kernels::Cutoff::kRounds; ++round) {
    backend_.CountBins(shard, cutoffs, filter, round, bins);
    collective_.AllReduce(bins.Flat());
    backend_.NarrowCutoffs(bins, shard.requests, filter, round, cutoffs);
  }
}

}  // namespace ringlet::worker
