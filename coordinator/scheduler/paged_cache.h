#pragma once

#include <span>
#include <string_view>

#include "coordinator/scheduler/block_pool.h"
#include "model/footprint.h"

namespace ringlet::coordinator {

// Who holds which page of the workers' caches, and which prefixes those still know. Workers run
// steps in order, so a page is as good as written once its step has been queued.
//
// Where a model has windows or compressors, pages are not all that a sequence needs. A prefix can
// then be resumed only where there is also a snapshot of its slot.
class PagedCache {
 public:
  // What one running sequence holds.
  struct Lease {
    std::vector<int32_t> pages;
    int64_t published = 0;             // Leading pages that have been offered to others.
    std::vector<int64_t> save_points;  // Lengths at which to make snapshots, the nearest last.
  };

  // The keys of a sequence's whole pages.
  class Keys {
   public:
    explicit Keys(std::string_view salt = {});
    // `tokens` only ever grows.
    void Cover(std::span<const int32_t> tokens);
    std::span<const PrefixKey> of_pages() const { return std::span(keys_).subspan(1); }

   private:
    std::vector<PrefixKey> keys_;  // The salt's comes first.
  };

  struct Match {
    int64_t known_pages = 0;
    int64_t tokens = 0;  // That need not be computed.
    std::optional<int32_t> snapshot;
  };

  PagedCache() = default;
  explicit PagedCache(const model::EngineConfig& engine);

  int64_t free_pages() const { return pages_.free(); }

  // The longest prefix of at most `limit` tokens. It holds until the cache next changes.
  Match Find(const Keys& keys, int64_t limit) const;
  // Pages for all `tokens`, the matched ones first. Nothing if there are too few.
  std::optional<Lease> Open(const Keys& keys, const Match& match, int64_t tokens);
  bool Grow(Lease& lease, int64_t tokens);

  // The snapshot to write if the sequence has reached a save point. Others can find it only after
  // Publish, since a step reads snapshots before it writes any.
  std::optional<int32_t> TakeSnapshot(Lease& lease, int64_t computed);
  // Call it once the step that feeds the sequence up to `fed` has been put together.
  void Publish(Lease& lease, const Keys& keys, int64_t computed, std::optional<int32_t> snapshot);
  void Close(Lease lease, const Keys& keys, int64_t computed);

 private:
  bool reuses_ = false;
  bool needs_snapshots_ = false;
  BlockPool pages_;
  BlockPool snapshots_;
};

}  // namespace ringlet::coordinator
