#include "model/layers/draft_model.h"

#include "kernels/ops/sampling.h"
#include "model/description.h"

namespace ringlet::model {
namespace {

Buffers MtpBuffers(const DraftModel& drafter, const RankSetup& rank) {
  using enum Buffer::Scope;
  const int64_t hidden = rank.model.hidden;
  const int64_t streams = drafter.plain_residual ? 0 : rank.model.streams() * hidden;
  const int64_t slots = rank.engine.max_num_seqs;
  const int64_t sequences = drafter.most_blocks(rank.engine);
  const int64_t guesses = sequences * rank.engine.speculation.max_drafts;
  return {
      Buffer::Of<int32_t>("next_tokens", kToken, 1),
      Buffer::Of<kernels::TokenRow>("following_rows", kToken, 1),
      Buffer::Scratch("normed_embedding", streams > 0 ? hidden : 0),
      Buffer::Scratch("projected_embedding", streams > 0 ? hidden : 0),
      Buffer::Scratch("spread_embedding", streams),
      Buffer::Scratch("normed_input", streams > 0 ? streams : 2 * hidden),
      Buffer::Scratch("entry", std::max(streams, hidden)),
      // A sequence samples before it drafts, so a snapshot needs neither of these.
      Buffer::Of<float>("last_outputs", kFixed, slots * hidden),
      Buffer::Of<float>("last_streams", kFixed, slots * streams),
      Buffer::Of<float>("outputs", kFixed, sequences * hidden),
      Buffer::Of<float>("streams", kFixed, sequences * streams),
      Buffer::Of<float>("logits", kFixed, sequences * rank.shard.vocabulary.size()),
      Buffer::Of<int32_t>("slots", kFixed, sequences),
      Buffer::Of<int32_t>("own_samples", kFixed, sequences),
      Buffer::Of<kernels::LogitRequest>("by_slot", kFixed, sequences),
      Buffer::Of<kernels::LogitRequest>("requests", kFixed, sequences),
      Buffer::Of<kernels::TokenRow>("rows", kFixed, guesses),
      Buffer::Of<ScoredToken>("chosen", kFixed, guesses),
      Buffer::Of<float>("confidences", kFixed, guesses),
      Buffer::Of<float>("least_chance", kFixed, 1),
      Buffer::Of<int32_t>("last_tokens", kFixed, slots),
      Buffer::Of<int32_t>("lengths", kFixed, slots),
  };
}

}  // namespace

Buffers DraftModel::buffers(const RankSetup& rank) const {
  using enum Buffer::Scope;
  if (is_mtp()) return MtpBuffers(*this, rank);
  const int64_t hidden = rank.model.hidden;
  const int64_t vocabulary = rank.shard.vocabulary.size();
  const int64_t rows = rank.engine.logit_rows();
  const int64_t blocks = most_blocks(rank.engine);
  return {
      Buffer::Of<float>("taps", kToken, std::ssize(taps) * hidden),
      Buffer::Of<float>("update", kToken, hidden, Buffer::Memory::kShared),
      Buffer::Of<kernels::TokenRow>("rows", kFixed, rows),
      Buffer::Of<int32_t>("offsets", kFixed, blocks + 1),
      Buffer::Of<int32_t>("slots", kFixed, blocks),
      Buffer::Of<float>("least_chance", kFixed, 1),
      Buffer::Of<float>("confidences", kFixed, rows),
      Buffer::Of<float>("head_input", kFixed, rows * hidden),
      Buffer::Of<float>("block_logits", kFixed, rows * vocabulary),
      // In pairs, since exact mode all-reduces it as int64.
      Buffer::Of<float>("markov_input", kFixed, RoundUp(blocks * markov_rank, 2)),
      Buffer::Of<float>("previous", kFixed, rows * markov_rank),
      Buffer::Of<float>("logits", kFixed, blocks * vocabulary),
      Buffer::Of<kernels::TokenRow>("predecessors", kFixed, rows),
      Buffer::Of<kernels::LogitRequest>("requests", kFixed, rows),
      Buffer::Of<ScoredToken>("chosen", kFixed, rows),
      Buffer::Of<int32_t>("last_tokens", kFixed, rank.engine.max_num_seqs),
      Buffer::Of<int32_t>("lengths", kFixed, rank.engine.max_num_seqs),
  };
}

}  // namespace ringlet::model
