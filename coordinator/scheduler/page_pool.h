#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "coordinator/scheduler/prefix_keys.h"

namespace ringlet::coordinator {

// The pages of the workers' KV cache, in blocks: one page of a sequence, or all those of a
// snapshot. A block is named by its first page, and several sequences may hold it. A published one
// can be found by its key until it is evicted.
//
// The victim is the idle block with the greatest age over worth. Age counts the sequences that have
// ended since it was released. Worth is what a page saves of recomputing, where 1 is a page's own
// tokens early in a prompt. It is rounded to a power of two, so each tier is a plain LRU list.
class PagePool {
 public:
  explicit PagePool(int64_t pages = 0) : capacity_(pages), free_(pages) {}
  // A copy's pages would point at the original's keys.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): moving a deque allocates.
  PagePool(PagePool&&) = default;
  PagePool& operator=(PagePool&&) = default;

  // Those that nobody holds, published or not.
  int64_t free() const { return free_; }
  // The first so many are all that have ever been taken.
  int64_t used() const { return std::ssize(pages_); }

  // There must be that many free. Pages that were never used go only after all blank ones, so that
  // a CPU's memory grows no more than it must.
  int32_t Take(int64_t pages = 1);
  std::vector<int32_t> PagesOf(int32_t block) const;
  void Hold(int32_t block);
  // A block keeps the greatest worth that it has been given, unless it is demoted.
  void Release(int32_t block, double worth = 0);
  void Demote(int32_t block);
  void Age() { ++now_; }

  // The caller holds the block. Returns false if it has a key, or another block has this one.
  // `step` is the one that writes it, unless that has completed.
  bool Publish(int32_t block, const PrefixKey& key, std::optional<uint64_t> step = {});
  std::optional<int32_t> Find(const PrefixKey& key) const;
  void Forget(int32_t block);

  void Confirm(uint64_t completed_step);
  // Forgets what was published for steps that have not completed.
  void Retract();

 private:
  static constexpr int kTierOfOne = 8;
  static constexpr int kTiers = kTierOfOne + 3;
  static constexpr int32_t kNone = -1;

  struct Page {
    int32_t next = kNone;  // In its block. The other members count only in a block's first page.
    int32_t size = 1;
    int32_t holders = 0;
    int32_t tier = 0;
    uint64_t release = 0;  // Its place in the tier.
    uint64_t released_at = 0;
    const PrefixKey* key = nullptr;  // In `published_`.
  };

  int32_t TakePage();
  int32_t Victim() const;
  void Blank(int32_t block);

  int64_t capacity_;
  int64_t free_;
  std::deque<Page> pages_;  // Those that have ever been used.
  std::vector<int32_t> blank_;
  std::array<std::map<uint64_t, int32_t>, kTiers> idle_;
  std::map<PrefixKey, int32_t> published_;
  std::deque<std::pair<uint64_t, int32_t>> unconfirmed_;  // Steps and blocks.
  uint64_t releases_ = 0;
  uint64_t now_ = 0;
};

}  // namespace ringlet::coordinator
