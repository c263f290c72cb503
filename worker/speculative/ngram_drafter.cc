#include <algorithm>
#include <vector>

#include "worker/speculative/drafter.h"

namespace ringlet::worker {
namespace {

// Prompt lookup (n-gram): proposes the tokens that followed the sequence's last n-gram earlier on.
// Tokens are kept by KV cache page, so a sequence that hits the prefix cache has its prefix's too.
class NgramDrafter final : public Drafter {
 public:
  NgramDrafter(const model::EngineConfig& engine, const PartBuffers& buffers)
      : speculation_(engine.speculation),
        pages_per_slot_(engine.pages_per_sequence()),
        pages_(buffers.HostSpan<int32_t>("block_table")),
        tokens_(buffers.HostSpan<int32_t>("tokens")) {}

  void Propose(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) {
      const kernels::TokenRow& last = draft.last;
      const int32_t match = EndOfBestMatch(last);
      if (match < 0) continue;
      // A match that is near the end runs on into the draft tokens themselves.
      for (int32_t from = match + 1; draft.count < draft.most; ++from) {
        draft.tokens[draft.count++] = from < last.position ? At(last.slot, from)
                                      : from == last.position
                                          ? last.token
                                          : draft.tokens[from - last.position - 1];
      }
    }
  }

  void Read(const Step& step, std::span<const kernels::TokenRow> rows) override {
    for (const Step::Run& run : step.runs) {
      std::ranges::copy(run.pages, pages_.begin() + run.slot * pages_per_slot_ + run.first_page);
    }
    for (const kernels::TokenRow& row : rows) At(row.slot, row.position) = row.token;
  }

 private:
  int32_t& At(int32_t slot, uint32_t position) {
    return tokens_[pages_[slot * pages_per_slot_ + position / kPageTokens] * kPageTokens +
                   position % kPageTokens];
  }

  // Of the longest, and of those the latest. Negative if there is none.
  int32_t EndOfBestMatch(const kernels::TokenRow& last) {
    int32_t best = -1;
    int32_t best_length = speculation_.shortest_match - 1;
    for (int32_t end = last.position - 1; end >= 0 && best_length < speculation_.longest_match;
         --end) {
      if (At(last.slot, end) != last.token) continue;
      int32_t length = 1;
      while (length < speculation_.longest_match && length <= end &&
             At(last.slot, end - length) == At(last.slot, last.position - length)) {
        ++length;
      }
      if (length <= best_length) continue;
      best = end;
      best_length = length;
    }
    return best;
  }

  Speculation speculation_;
  int64_t pages_per_slot_;
  std::span<int32_t> pages_;
  std::span<int32_t> tokens_;
};

}  // namespace

std::unique_ptr<Drafter> MakeNgramDrafter(const model::EngineConfig& engine,
                                          const PartBuffers& buffers) {
  return std::make_unique<NgramDrafter>(engine, buffers);
}

}  // namespace ringlet::worker
