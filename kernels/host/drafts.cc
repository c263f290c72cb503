#include "kernels/ops/rules/drafts.h"

#include "kernels/host/host_backend.h"

namespace ringlet::kernels {
namespace {

void RecordTokens(HostBackend&, const NgramLookup& lookup, DeviceSpan<const TokenRow> rows,
                  Matrix<const int32_t> pages) {
  for (const TokenRow& row : std::span(rows.data, rows.size)) {
    if (!row.idle()) RecordedToken(lookup, pages.Row(row.slot), row.position) = row.token;
  }
}

void LookUpDrafts(HostBackend& host, const NgramLookup& lookup, DeviceSpan<const int32_t> slots,
                  const Sequences& sequences) {
  host.ForEach(slots.size, [&](int64_t i) {
    const LookedUp text(lookup, slots[i], sequences);
    int32_t best = -1;
    int32_t longest = 0;
    for (int32_t end = text.last() - 1; end >= 0 && longest < lookup.longest_match; --end) {
      const int32_t length = text.MatchAt(end);
      if (length <= longest) continue;
      best = end;
      longest = length;
    }
    for (int32_t place = 0; place < sequences.drafts.cols; ++place)
      sequences.drafts.Row(slots[i])[place] = text.DraftAfter(best, place);
  });
}

void KeepConfident(HostBackend& host, const Guesses& guesses, DeviceSpan<float> confidences,
                   const Sequences& sequences) {
  for (int64_t i = 0; i < guesses.tokens.size; ++i) {
    confidences[i] = 0;
    const float* weights = guesses.projection.data;
    for (const Matrix<const float> x : {guesses.hidden, guesses.previous}) {
      float dot = 0;
      host.Dots(x.Slice(i, 1), {weights, 1, x.cols}, {&dot, 1, 1});
      confidences[i] += dot;
      weights += x.cols;
    }
  }
  for (int64_t i = 0; i < guesses.slots.size; ++i)
    DraftWhileLikely(guesses, i, confidences.data, sequences);
}

void FollowRows(HostBackend&, DeviceSpan<const TokenRow> rows, const NextTokens& tokens,
                DeviceSpan<TokenRow> y) {
  for (int64_t r = 0; r < y.size; ++r) y[r] = FollowingRow(rows, tokens, r);
}

void KeepLastRows(HostBackend&, Matrix<const float> x, DeviceSpan<const TokenRow> rows,
                  DeviceSpan<const int32_t> lengths, Matrix<float> kept) {
  for (int64_t r = 0; r < x.rows; ++r) {
    if (IsLastRow(rows[r], lengths)) std::copy_n(x.Row(r), x.cols, kept.Row(rows[r].slot));
  }
}

}  // namespace

void BindDrafts(HostBackend& host) {
  host.RecordTokens.Bind(RecordTokens, host);
  host.LookUpDrafts.Bind(LookUpDrafts, host);
  host.KeepConfident.Bind(KeepConfident, host);
  host.FollowRows.Bind(FollowRows, host);
  host.KeepLastRows.Bind(KeepLastRows, host);
}

}  // namespace ringlet::kernels
