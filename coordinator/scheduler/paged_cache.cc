#include "coordinator/scheduler/paged_cache.h"

#include <algorithm>
#include <ranges>

namespace ringlet::coordinator {

PagedCache::Keys::Keys(std::string_view salt)
    // A root of its own keeps a salt from passing for a page.
    : keys_{ExtendKey({1}, std::as_bytes(std::span(salt)))} {}

void PagedCache::Keys::Cover(std::span<const int32_t> tokens) {
  for (size_t page = of_pages().size(); page < tokens.size() / kPageTokens; ++page) {
    keys_.push_back(
        ExtendKey(keys_.back(), std::as_bytes(tokens.subspan(page * kPageTokens, kPageTokens))));
  }
}

PagedCache::PagedCache(const model::EngineConfig& engine)
    : reuses_(engine.prefix_cache),
      needs_snapshots_(engine.snapshots > 0),
      pages_(engine.cache_pages),
      snapshots_(engine.snapshots) {}

PagedCache::Match PagedCache::Find(const Keys& keys, int64_t limit) const {
  Match match;
  for (const PrefixKey& key : keys.of_pages().first(limit / kPageTokens)) {
    if (!pages_.Find(key)) break;
    ++match.known_pages;
    const std::optional<int32_t> snapshot = snapshots_.Find(key);
    if (needs_snapshots_ && !snapshot) continue;
    match.tokens = match.known_pages * kPageTokens;
    match.snapshot = snapshot;
  }
  return match;
}

std::optional<PagedCache::Lease> PagedCache::Open(const Keys& keys, const Match& match,
                                                  int64_t tokens) {
  Lease lease{.published = match.tokens / kPageTokens};
  for (const PrefixKey& key : keys.of_pages().first(lease.published)) {
    pages_.Hold(lease.pages.emplace_back(pages_.Find(key).value()));
  }
  if (!Grow(lease, tokens)) {
    Close(std::move(lease), keys, 0);
    return std::nullopt;
  }
  if (match.snapshot) {  // This counts as a use.
    snapshots_.Hold(*match.snapshot);
    snapshots_.Release(*match.snapshot);
  }
  // Later prompts will likely repeat or extend this one, or part from it where it left the last.
  for (const int64_t pages : {(tokens - 1) / kPageTokens, match.known_pages}) {
    const int64_t point = pages * kPageTokens;
    if (needs_snapshots_ && point > match.tokens && !snapshots_.Find(keys.of_pages()[pages - 1]) &&
        std::ranges::count(lease.save_points, point) == 0) {
      lease.save_points.push_back(point);
    }
  }
  return lease;
}

bool PagedCache::Grow(Lease& lease, int64_t tokens) {
  const int64_t missing = DivideUp(tokens, kPageTokens) - std::ssize(lease.pages);
  if (missing > pages_.free()) return false;
  for (int64_t i = 0; i < missing; ++i) lease.pages.push_back(pages_.Take());
  return true;
}

std::optional<int32_t> PagedCache::TakeSnapshot(Lease& lease, int64_t computed) {
  if (lease.save_points.empty() || lease.save_points.back() != computed) return std::nullopt;
  lease.save_points.pop_back();
  return snapshots_.free() > 0 ? std::optional(snapshots_.Take()) : std::nullopt;
}

void PagedCache::Publish(Lease& lease, const Keys& keys, int64_t computed,
                         std::optional<int32_t> snapshot) {
  if (!reuses_) return;
  // A step may be fed a token that the coordinator has yet to hear of.
  const int64_t whole = std::min(computed / kPageTokens, std::ssize(keys.of_pages()));
  for (; lease.published < whole; ++lease.published) {
    pages_.Publish(lease.pages[lease.published], keys.of_pages()[lease.published]);
  }
  if (!snapshot) return;
  snapshots_.Publish(*snapshot, keys.of_pages()[whole - 1]);
  snapshots_.Release(*snapshot);
}

void PagedCache::Close(Lease lease, const Keys& keys, int64_t computed) {
  lease.published = 0;  // A page that was a second copy may be the only one by now.
  Publish(lease, keys, computed, std::nullopt);
  // The deepest are then reused first, which leaves a shorter prefix and not a useless tail.
  for (const int32_t page : std::views::reverse(lease.pages)) pages_.Release(page);
}

}  // namespace ringlet::coordinator
