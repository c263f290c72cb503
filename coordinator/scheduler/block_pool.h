#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace ringlet::coordinator {

// The hash of all tokens up to the end of a page. It is a SHA-256, so that no client can craft a
// prompt that collides with another's.
using PrefixKey = std::array<unsigned char, 32>;
PrefixKey ExtendKey(const PrefixKey& earlier, std::span<const std::byte> more);

// Numbered blocks of the workers' memory: KV pages, or snapshots. Several sequences may hold one.
// A published block can be found by its key until it is evicted: released, and taken again.
class BlockPool {
 public:
  explicit BlockPool(int64_t count = 0);

  // Those that nobody holds, published or not.
  int64_t free() const { return std::ssize(blank_) + std::ssize(idle_); }

  // Holds a free block, of which there must be one: an unpublished one, or else the LRU one.
  int32_t Take();
  void Hold(int32_t block);
  void Release(int32_t block);

  // The caller holds the block. Nothing happens if it has a key, or another block has this one.
  void Publish(int32_t block, const PrefixKey& key);
  std::optional<int32_t> Find(const PrefixKey& key) const;

 private:
  struct Block {
    int64_t holders = 0;
    uint64_t released_at = 0;
    std::optional<PrefixKey> key;
  };

  std::vector<Block> blocks_;
  std::vector<int32_t> blank_;
  std::map<uint64_t, int32_t> idle_;  // By the time of release.
  std::map<PrefixKey, int32_t> published_;
  uint64_t releases_ = 0;
};

}  // namespace ringlet::coordinator
