#pragma once

#include "core/tiles.h"
#include "kernels/ops/drafts.h"
#include "kernels/ops/rules/hyper_connections.h"

// What every back end's drafting computes in the same way.
namespace ringlet::kernels {

constexpr int32_t& RecordedToken(const NgramLookup& lookup, const int32_t* pages,
                                 int32_t position) {
  return lookup.tokens.Row(pages[position / kPageTokens])[position % kPageTokens];
}

// One sequence's tokens, its last sample included.
class LookedUp {
 public:
  constexpr LookedUp(const NgramLookup& lookup, int32_t slot, const Sequences& sequences)
      : lookup_(lookup),
        pages_(sequences.pages.Row(slot)),
        last_(sequences.lengths[slot]),
        last_token_(sequences.last_tokens[slot]) {}

  // A match ends before this position.
  constexpr int32_t last() const { return last_; }

  // How far the tokens up to `end` equal the sequence's last ones. Too short a match counts as 0.
  constexpr int32_t MatchAt(int32_t end) const {
    int32_t length = 0;
    while (length < lookup_.longest_match && length <= end &&
           At(end - length) == At(last_ - length))
      ++length;
    return length < lookup_.shortest_match ? 0 : length;
  }

  // `end` is negative if nothing matches. A match near the end runs on into the drafts themselves.
  constexpr int32_t DraftAfter(int32_t end, int32_t place) const {
    return end < 0 ? TokenRow::kIdle : At(end + 1 + place % (last_ - end));
  }

 private:
  constexpr int32_t At(int32_t position) const {
    return position == last_ ? last_token_ : RecordedToken(lookup_, pages_, position);
  }

  NgramLookup lookup_;
  const int32_t* pages_;
  int32_t last_;
  int32_t last_token_;
};

constexpr TokenRow FollowingRow(DeviceSpan<const TokenRow> rows, const NextTokens& tokens,
                                int64_t r) {
  const int32_t token = tokens.next[r] >= 0 ? tokens.next[r] : tokens.chosen[~tokens.next[r]].id;
  return {rows[r].slot, token < 0 ? TokenRow::kIdle : token, rows[r].position};
}

constexpr bool IsLastRow(const TokenRow& row, DeviceSpan<const int32_t> lengths) {
  return !row.idle() && row.position + 1 == lengths[row.slot];
}

// KeepConfident for one sequence, once its confidences are known.
RINGLET_HOST_DEVICE void DraftWhileLikely(const Guesses& guesses, int64_t sequence,
                                          const float* confidences, const Sequences& sequences) {
  int32_t* drafts = sequences.drafts.Row(guesses.slots[sequence]);
  float chance = 1;
  for (int64_t place = 0; place < sequences.drafts.cols; ++place) {
    const int64_t guess = place * guesses.slots.size + sequence;
    const bool guessed = guess < guesses.tokens.size;
    if (guessed) chance *= Sigmoid(confidences[guess]);
    drafts[place] =
        guessed && chance >= *guesses.least_chance ? guesses.tokens[guess].id : TokenRow::kIdle;
  }
}

}  // namespace ringlet::kernels
