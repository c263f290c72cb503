// Prompt lookup, and the draft models' bookkeeping.
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/numbers.cuh"
#include "kernels/ops/rules/drafts.h"

namespace ringlet::kernels::cuda {
namespace {

__global__ void RecordTokensKernel(NgramLookup lookup, DeviceSpan<const TokenRow> rows,
                                   Matrix<const int32_t> pages) {
  FollowPreviousKernel();
  const int64_t r = ThreadInGrid();
  if (r < rows.size && !rows[r].idle())
    RecordedToken(lookup, pages.Row(rows[r].slot), rows[r].position) = rows[r].token;
}

// A block for each sequence, as in the next.
__global__ void LookUpDraftsKernel(NgramLookup lookup, const int32_t* slots, Sequences sequences) {
  FollowPreviousKernel();
  const LookedUp text(lookup, slots[blockIdx.x], sequences);
  int64_t best = -1;  // The match's length, and then its end.
  for (int32_t end = Thread(); end < text.last(); end += Threads()) {
    if (const int64_t length = text.MatchAt(end); length > 0) best = Max(best, length << 32 | end);
  }
  const auto end = static_cast<int32_t>(BlockReduce(best, Larger()));
  for (int32_t place = Thread(); place < sequences.drafts.cols; place += Threads())
    sequences.drafts.Row(slots[blockIdx.x])[place] = text.DraftAfter(end, place);
}

__global__ void KeepConfidentKernel(Guesses guesses, float* confidences, Sequences sequences) {
  FollowPreviousKernel();
  for (int64_t guess = blockIdx.x; guess < guesses.tokens.size; guess += gridDim.x) {
    float dot = 0;
    const int64_t hidden = guesses.hidden.cols;
    for (int64_t i = Thread(); i < guesses.projection.size; i += Threads()) {
      dot += guesses.projection[i] *
             (i < hidden ? guesses.hidden.Row(guess)[i] : guesses.previous.Row(guess)[i - hidden]);
    }
    dot = BlockReduce(dot, Plus());
    if (Thread() == 0) confidences[guess] = dot;
  }
  if (Thread() == 0) DraftWhileLikely(guesses, blockIdx.x, confidences, sequences);
}

__global__ void FollowRowsKernel(DeviceSpan<const TokenRow> rows, NextTokens tokens,
                                 DeviceSpan<TokenRow> y) {
  FollowPreviousKernel();
  const int64_t r = ThreadInGrid();
  if (r < y.size) y[r] = FollowingRow(rows, tokens, r);
}

__global__ void KeepLastRowsKernel(TypedInput x, const TokenRow* rows,
                                   DeviceSpan<const int32_t> lengths, Matrix<float> kept) {
  FollowPreviousKernel();
  const TokenRow row = rows[blockIdx.x];
  if (!IsLastRow(row, lengths)) return;
  for (int64_t i = Thread(); i < x.cols; i += Threads())
    kept.Row(row.slot)[i] = ValueAt(x, blockIdx.x, i);
}

void FollowRows(CudaBackend& gpu, DeviceSpan<const TokenRow> rows, const NextTokens& tokens,
                DeviceSpan<TokenRow> y) {
  Launch(gpu.stream(), FollowRowsKernel, {.x = DivideUp(y.size, 64), .threads = 64}, rows, tokens,
         y);
}

void KeepLastRows(CudaBackend& gpu, TypedInput x, DeviceSpan<const TokenRow> rows,
                  DeviceSpan<const int32_t> lengths, Matrix<float> kept) {
  Launch(gpu.stream(), KeepLastRowsKernel, {.x = x.rows, .threads = ThreadsFor(x.cols)}, x,
         rows.data, lengths, kept);
}

void RecordTokens(CudaBackend& gpu, const NgramLookup& lookup, DeviceSpan<const TokenRow> rows,
                  Matrix<const int32_t> pages) {
  Launch(gpu.stream(), RecordTokensKernel, {.x = DivideUp(rows.size, 64), .threads = 64}, lookup,
         rows, pages);
}

void LookUpDrafts(CudaBackend& gpu, const NgramLookup& lookup, DeviceSpan<const int32_t> slots,
                  const Sequences& sequences) {
  Launch(gpu.stream(), LookUpDraftsKernel,
         {.x = slots.size, .threads = ThreadsFor(sequences.pages.cols * kPageTokens)}, lookup,
         slots.data, sequences);
}

void KeepConfident(CudaBackend& gpu, const Guesses& guesses, DeviceSpan<float> confidences,
                   const Sequences& sequences) {
  Launch(gpu.stream(), KeepConfidentKernel,
         {.x = guesses.slots.size, .threads = ThreadsFor(guesses.projection.size)}, guesses,
         confidences.data, sequences);
}

}  // namespace

void BindDrafts(CudaBackend& gpu) {
  gpu.RecordTokens.Bind(RecordTokens, gpu);
  gpu.LookUpDrafts.Bind(LookUpDrafts, gpu);
  gpu.KeepConfident.Bind(KeepConfident, gpu);
  gpu.FollowRows.Bind(FollowRows, gpu);
  gpu.KeepLastRows.Bind(KeepLastRows, gpu);
}

}  // namespace ringlet::kernels::cuda
