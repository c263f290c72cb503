#pragma once

#include <deque>
#include <map>

#include "coordinator/scheduler/page_pool.h"
#include "core/step.h"
#include "model/engine_config.h"

namespace ringlet::coordinator {

// Allocates the pages of the workers' KV cache, and keeps the prefix cache. Workers run steps in
// order, so a page can be shared once the step that writes it has been queued.
//
// With sliding windows or compressors, a sequence also has state outside its pages. A prefix can
// then be resumed only where there is a snapshot of that state, which lies in pages too. One is
// made at each save point: the last page boundary of a prompt, and where it leaves a cached one. A
// rolling snapshot follows the sequence besides, so that its answer is kept, and its progress if
// the ring is lost.
class KvCacheManager {
 public:
  // Between the rolling snapshots of a prompt. An answer has one at every page boundary.
  static constexpr int64_t kRollingTokens = 8 * kPageTokens;

  // What one running sequence holds. Positions count tokens.
  struct Lease {
    struct Save {
      int64_t position = 0;
      int64_t silent_until = 0;
      bool rolls = false;
      std::optional<int32_t> block;  // Until it is published.
    };

    std::vector<int32_t> pages;
    int64_t published = 0;             // Leading pages that are in the prefix cache.
    int64_t prompt_end = 0;            // The last boundary before the prompt's last token.
    std::vector<int64_t> save_points;  // The nearest last.
    std::deque<Save> saves;            // That no completed step has made yet.
    int64_t last_save = 0;
    int64_t rolling = 0;       // The position of the one that has been made, or 0.
    int64_t silent_until = 0;  // See Step::Run::silent_after.
  };

  struct Match {
    int64_t known_pages = 0;
    int64_t tokens = 0;  // That need not be computed.
    std::optional<int32_t> snapshot;
  };

  // A sequence's lengths around one run. They are ranges where drafts may be accepted.
  struct Advance {
    int64_t least_before = 0, most_before = 0;
    int64_t most_after = 0;
  };

  KvCacheManager() = default;
  explicit KvCacheManager(const model::EngineConfig& engine);

  int64_t free_pages() const { return pages_.free(); }
  int64_t used_pages() const { return pages_.used(); }

  // The longest prefix of at most `limit` tokens, for a sequence that needs no logits before those
  // of token `first_output`. It is valid until pages are next allocated.
  Match Find(const PrefixKeys& keys, int64_t limit, int64_t first_output) const;
  // The tokens that a sequence will be able to take from `leader`, if they share so many pages.
  int64_t Offer(const Lease& leader, int64_t shared_pages) const;
  // How many pages must be free for Open.
  int64_t PagesToOpen(const PrefixKeys& keys, const Match& match, int64_t tokens);
  // Pages for all `tokens`, the matched ones first. `restore` gets those of the match's snapshot.
  Lease Open(const PrefixKeys& keys, const Match& match, int64_t prompt_tokens, int64_t tokens,
             std::vector<int32_t>& restore);
  bool Grow(Lease& lease, int64_t tokens);

  // Where a chunk of a prompt should end, at `end` or a little before, for a snapshot that is due.
  int64_t ChunkEnd(const Lease& lease, int64_t begin, int64_t end) const;
  // Has the run make a snapshot if one is due and `spare` pages remain free.
  void OrderSave(Lease& lease, const Advance& advance, int64_t spare, Step::Run& run);

  // Once `step` has been composed, which brings the sequence to `computed` tokens. Not before,
  // since the runs of one step do not see what each other write.
  void Publish(Lease& lease, const PrefixKeys& keys, int64_t computed, uint64_t step);
  // Once completed steps have brought it to `settled` tokens.
  void Settle(Lease& lease, const PrefixKeys& keys, int64_t settled);
  void Close(Lease lease, const PrefixKeys& keys, int64_t settled);

  void Confirm(uint64_t completed_step) { pages_.Confirm(completed_step); }
  // The steps in flight are lost, and may have left anything in what they were to write.
  void Retract() { pages_.Retract(); }

 private:
  struct Snapshot {
    // Rows before it may have skipped layers, on the promise that no logits are needed until then.
    int64_t silent_until = 0;
    bool rolls = false;
    bool forks = false;
    int64_t restores = 0;
  };

  Lease HoldMatch(const PrefixKeys& keys, const Match& match);
  std::optional<int32_t> FindSnapshot(const PrefixKeys& keys, int64_t position) const;
  void PublishPages(Lease& lease, const PrefixKeys& keys, int64_t tokens,
                    std::optional<uint64_t> step);
  void PublishSave(const Lease& lease, Lease::Save& save, const PrefixKeys& keys,
                   std::optional<uint64_t> step);
  void Refresh(int32_t block, double worth = 0);
  double WorthOf(int64_t tokens) const;

  bool reuses_ = false;
  int64_t snapshot_pages_ = 0;
  PagePool pages_;
  std::map<int32_t, Snapshot> snapshots_;  // By block. Those that were evicted are stale.
};

}  // namespace ringlet::coordinator
