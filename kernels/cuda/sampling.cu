#include "core/tiles.h"
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/ops/rules/sampling.h"

namespace ringlet::kernels::cuda {
namespace {

// Warps take a cell of the vocabulary at a time. Every thread gets the result.
__device__ ExpSum SumExponentials(const float* logits, int64_t count) {
  ExpSum sum;
  for (int64_t first = Warp() * kVocabularyUnit; first < count;
       first += Warps() * kVocabularyUnit) {
    const int64_t end = Min(count, first + kVocabularyUnit);
    float largest = kRuledOut;
    for (int64_t i = first + Lane(); i < end; i += kLanes) largest = Max(largest, logits[i]);
    largest = WarpReduce(largest, Larger());
    float relative = 0;
    for (int64_t i = first + Lane(); i < end; i += kLanes) {
      if (logits[i] != kRuledOut) relative += std::exp(logits[i] - largest);
    }
    sum.Add(ExpSum::OfCell(largest, WarpReduce(relative, Plus())));
  }
  sum.RaiseTo(BlockReduce(sum.empty() ? std::numeric_limits<float>::lowest() : sum.top, Larger()));
  sum.broken = BlockReduce(sum.broken, Larger());
#pragma unroll
  for (int64_t& bin : sum.bins) bin = BlockReduce(Lane() == 0 ? bin : int64_t{0}, Plus());
  return sum;
}

// A block for each request.
__global__ void ProposeTokensKernel(LogitShard shard, DeviceSpan<const Cutoff> cutoffs, int rank,
                                    Matrix<Candidate> candidates) {
  FollowPreviousKernel();
  const LogitRequest request = shard.requests[blockIdx.x];
  const ProcessedLogits logits(shard, blockIdx.x);
  const float* own = logits.own();
  const int64_t count = shard.tokens.size();
  Candidate best{.score = kRuledOut, .max_processed = kRuledOut};
  for (int64_t i = Thread(); i < count; i += Threads())
    best.max_processed = Max(best.max_processed, logits[i]);
  best.max_processed = BlockReduce(best.max_processed, Larger());

  if (request.target == LogitRequest::kSample && !request.sampling.greedy()) {
    SampleGumbelMax(logits, shard.tokens, Thread(), Threads(),
                    LowestKeptKey(cutoffs, blockIdx.x, request.sampling), best);
  } else {
    for (int64_t i = Thread(); i < count; i += Threads()) {
      const int64_t token = shard.tokens.begin + i;
      if (request.target == LogitRequest::kSample ? logits[i] != best.max_processed
                                                  : token != request.target)
        continue;
      best.token = static_cast<int32_t>(token);
      best.score = logits[i];
      best.logit = own[i];
      break;
    }
  }
  best.total = SumExponentials(own, count);
  // Of the threads with the best score, the one with the lowest token writes.
  const bool leads = best.score == BlockReduce(best.score, Larger());
  const int64_t claim =
      leads ? ~(int64_t{best.token} << 16 | Thread()) : std::numeric_limits<int64_t>::min();
  if (claim == BlockReduce(claim, Larger())) candidates.Row(blockIdx.x)[rank] = best;
  for (int other = Thread(); other < candidates.cols; other += Threads()) {
    if (other != rank) candidates.Row(blockIdx.x)[other] = {};
  }
}

__global__ void BeginCutoffsKernel(Matrix<const Candidate> candidates, Cutoff* cutoffs) {
  FollowPreviousKernel();
  const int64_t i = ThreadInGrid();
  if (i < candidates.rows) cutoffs[i] = {.max_logit = LargestProcessed(candidates, i)};
}

// Block (x, y) counts a share of request x's tokens in shared memory, and adds that to the bins.
__global__ void CountBinsKernel(LogitShard shard, const Cutoff* cutoffs, Cutoff::Filter filter,
                                int round, Matrix<int64_t> bins) {
  FollowPreviousKernel();
  using Count = unsigned long long;  // The type that atomicAdd takes.
  const LogitRequest request = shard.requests[blockIdx.x];
  if (!Uses(request, filter)) return;
  Count* counts = Shared<Count>();
  for (int bin = Thread(); bin < Cutoff::kBins; bin += Threads()) counts[bin] = 0;
  __syncthreads();
  const Cutoff cutoff = cutoffs[blockIdx.x];
  const ProcessedLogits logits(shard, blockIdx.x);
  for (int64_t i = blockIdx.y * Threads() + Thread(); i < shard.logits.cols;
       i += gridDim.y * Threads()) {
    const BinShare share = ShareOf(logits[i], request.sampling.temperature, cutoff, filter, round);
    if (share.amount > 0) atomicAdd(&counts[share.bin], static_cast<Count>(share.amount));
  }
  __syncthreads();
  for (int bin = Thread(); bin < Cutoff::kBins; bin += Threads()) {
    if (counts[bin] > 0)
      atomicAdd(reinterpret_cast<Count*>(bins.Row(blockIdx.x) + bin), counts[bin]);
  }
}

// A warp for each request fetches its bins, which one lane then walks.
__global__ void NarrowCutoffsKernel(Matrix<const int64_t> bins, const LogitRequest* requests,
                                    Cutoff::Filter filter, int round, Cutoff* cutoffs) {
  FollowPreviousKernel();
  if (!Uses(requests[blockIdx.x], filter)) return;
  for (int bin = Lane(); bin < Cutoff::kBins; bin += kLanes)
    Shared<int64_t>()[bin] = bins.Row(blockIdx.x)[bin];
  __syncwarp();
  if (Lane() == 0)
    NarrowCutoff(Shared<int64_t>(), requests[blockIdx.x].sampling, filter, round,
                 cutoffs[blockIdx.x]);
}

// A block for each request. It finds the k-th highest logit of its share as the ranks together
// would, in shared memory, and then lists those above it and as many as fit of those that tie.
__global__ void ListLogitsKernel(LogitShard shard, int rank, Matrix<Shortlist> lists) {
  FollowPreviousKernel();
  using Count = unsigned long long;
  struct State {
    Count bins[Cutoff::kBins];
    Cutoff cutoff;
    unsigned above, ties;
  };
  for (int64_t i = Thread(); i < lists.cols * int64_t{sizeof(Shortlist) / 4}; i += Threads())
    reinterpret_cast<int32_t*>(lists.Row(blockIdx.x))[i] = 0;
  const int64_t tokens = shard.logits.cols;
  const auto length =
      static_cast<int32_t>(Min<int64_t>(ListLengthFor(shard.requests[blockIdx.x]), tokens));
  if (length == 0) return;
  State& state = *Shared<State>();
  const ProcessedLogits logits(shard, blockIdx.x);
  if (Thread() == 0) state.cutoff = {};
  if (Thread() == 0) state.above = state.ties = 0;
  for (int round = 0; round < Cutoff::kRounds; ++round) {
    for (int bin = Thread(); bin < Cutoff::kBins; bin += Threads()) state.bins[bin] = 0;
    __syncthreads();
    for (int64_t i = Thread(); i < tokens; i += Threads()) {
      const BinShare share = ShareOf(logits[i], 1, state.cutoff, Cutoff::Filter::kTopK, round);
      if (share.amount > 0) atomicAdd(&state.bins[share.bin], Count{1});
    }
    __syncthreads();
    if (Thread() == 0) {
      NarrowCutoff(reinterpret_cast<const int64_t*>(state.bins), {.top_k = length},
                   Cutoff::Filter::kTopK, round, state.cutoff);
    }
    __syncthreads();
  }
  Shortlist& list = lists.Row(blockIdx.x)[rank];
  for (int64_t i = Thread(); i < tokens; i += Threads()) {
    const float logit = logits[i];
    if (OrderKey(logit) > state.cutoff.floor) list.logits[atomicAdd(&state.above, 1U)] = logit;
    if (OrderKey(logit) != state.cutoff.floor) continue;
    const unsigned tie = atomicAdd(&state.ties, 1U);
    if (tie < state.cutoff.wanted) list.logits[length - 1 - tie] = logit;
  }
  __syncthreads();
  if (Thread() != 0) return;
  list.count = length;
  list.more_ties = static_cast<int32_t>(state.ties - state.cutoff.wanted);
}

// A warp for each request.
__global__ void CutOffListsKernel(Matrix<const Shortlist> lists, const LogitRequest* requests,
                                  Cutoff* cutoffs) {
  FollowPreviousKernel();
  const Cutoff cutoff =
      CutoffOfLists({lists.Row(blockIdx.x), lists.cols}, requests[blockIdx.x], Lane(), kLanes,
                    [](int64_t amount) { return WarpReduce(amount, Plus()); });
  if (Lane() == 0) cutoffs[blockIdx.x] = cutoff;
}

// One block.
__global__ void ChooseTokensKernel(LogitShard shard, Matrix<const Candidate> candidates,
                                   Sequences sequences, ScoredToken* chosen, uint64_t* digest) {
  FollowPreviousKernel();
  for (int64_t i = Thread(); i < shard.requests.size; i += Threads())
    chosen[i] = BestCandidate(candidates, i);
  __syncthreads();
  if (Thread() != 0) return;
  for (int64_t i = 0; i < shard.requests.size; ++i)
    Remember(shard, i, chosen[i], sequences, *digest);
}

// A block for each request, which passes over the logits once for each of its top logprobs.
__global__ void TopLogprobsKernel(LogitShard shard, Matrix<const Candidate> candidates,
                                  Matrix<ScoredToken> top_tokens) {
  FollowPreviousKernel();
  const float* logits = shard.logits.Row(blockIdx.x);
  const LogSoftmax log_softmax(candidates, blockIdx.x);
  uint64_t last = ~uint64_t{0};
  for (int place = 0; place < shard.requests[blockIdx.x].top_logprobs; ++place) {
    uint64_t best = 0;
    for (int64_t i = Thread(); i < shard.logits.cols; i += Threads()) {
      const uint64_t standing = Standing(logits, i);
      if (standing < last) best = Max(best, standing);
    }
    last = BlockReduce(best, Larger());
    if (Thread() == 0)
      top_tokens.Row(blockIdx.x)[place] = TokenAt(last, logits, shard.tokens, log_softmax);
  }
}

constexpr int64_t kBinBytes = Cutoff::kBins * sizeof(int64_t);

void ProposeTokens(CudaBackend& gpu, const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs,
                   Rank rank, Matrix<Candidate> candidates) {
  Launch(gpu.stream(), ProposeTokensKernel,
         {.x = shard.requests.size, .threads = ThreadsFor(shard.tokens.size())}, shard, cutoffs,
         Index(rank), candidates);
}

void BeginCutoffs(CudaBackend& gpu, Matrix<const Candidate> candidates,
                  DeviceSpan<Cutoff> cutoffs) {
  Launch(gpu.stream(), BeginCutoffsKernel,
         {.x = DivideUp(candidates.rows, kLanes), .threads = kLanes}, candidates, cutoffs.data);
}

void CountBins(CudaBackend& gpu, const LogitShard& shard, DeviceSpan<const Cutoff> cutoffs,
               Cutoff::Filter filter, int round, Matrix<int64_t> bins) {
  gpu.Zero(bins.Flat());
  Launch(gpu.stream(), CountBinsKernel,
         {shard.requests.size, DivideUp(shard.logits.cols, 1024), 1, 128, kBinBytes}, shard,
         cutoffs.data, filter, round, bins);
}

void NarrowCutoffs(CudaBackend& gpu, Matrix<const int64_t> bins,
                   DeviceSpan<const LogitRequest> requests, Cutoff::Filter filter, int round,
                   DeviceSpan<Cutoff> cutoffs) {
  Launch(gpu.stream(), NarrowCutoffsKernel,
         {.x = requests.size, .threads = kLanes, .shared_bytes = kBinBytes}, bins, requests.data,
         filter, round, cutoffs.data);
}

void ListLogits(CudaBackend& gpu, const LogitShard& shard, Rank rank, Matrix<Shortlist> lists) {
  Launch(gpu.stream(), ListLogitsKernel,
         {shard.requests.size, 1, 1, ThreadsFor(shard.tokens.size()), 2 * kBinBytes}, shard,
         Index(rank), lists);
}

void CutOffLists(CudaBackend& gpu, Matrix<const Shortlist> lists,
                 DeviceSpan<const LogitRequest> requests, DeviceSpan<Cutoff> cutoffs) {
  Launch(gpu.stream(), CutOffListsKernel, {.x = requests.size, .threads = kLanes}, lists,
         requests.data, cutoffs.data);
}

void ChooseTokens(CudaBackend& gpu, const LogitShard& shard, Matrix<const Candidate> candidates,
                  const Sequences& sequences, DeviceSpan<ScoredToken> chosen,
                  DeviceSpan<uint64_t> digest) {
  Launch(gpu.stream(), ChooseTokensKernel, {.threads = 64}, shard, candidates, sequences,
         chosen.data, digest.data);
}

void TopLogprobs(CudaBackend& gpu, const LogitShard& shard, Matrix<const Candidate> candidates,
                 Matrix<ScoredToken> top_tokens) {
  Launch(gpu.stream(), TopLogprobsKernel,
         {.x = shard.requests.size, .threads = ThreadsFor(shard.tokens.size())}, shard, candidates,
         top_tokens);
}

}  // namespace

void BindSampling(CudaBackend& gpu) {
  gpu.ProposeTokens.Bind(ProposeTokens, gpu);
  gpu.BeginCutoffs.Bind(BeginCutoffs, gpu);
  gpu.CountBins.Bind(CountBins, gpu);
  gpu.NarrowCutoffs.Bind(NarrowCutoffs, gpu);
  gpu.ListLogits.Bind(ListLogits, gpu);
  gpu.CutOffLists.Bind(CutOffLists, gpu);
  gpu.ChooseTokens.Bind(ChooseTokens, gpu);
  gpu.TopLogprobs.Bind(TopLogprobs, gpu);
}

}  // namespace ringlet::kernels::cuda
