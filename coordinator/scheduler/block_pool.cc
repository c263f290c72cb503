#include "coordinator/scheduler/block_pool.h"

#include <algorithm>
#include <numeric>

#include <openssl/sha.h>

#include "core/check.h"

namespace ringlet::coordinator {

PrefixKey ExtendKey(const PrefixKey& earlier, std::span<const std::byte> more) {
  std::vector<unsigned char> joined(earlier.size() + more.size());
  std::ranges::transform(more, std::ranges::copy(earlier, joined.begin()).out,
                         std::to_integer<unsigned char>);
  PrefixKey key;
  SHA256(joined.data(), joined.size(), key.data());
  return key;
}

// Blanks are taken from the back, so the lowest go first.
BlockPool::BlockPool(int64_t count) : blocks_(count), blank_(count) {
  std::iota(blank_.rbegin(), blank_.rend(), 0);
}

int32_t BlockPool::Take() {
  RINGLET_CHECK(free() > 0);
  int32_t block = 0;
  if (blank_.empty()) {
    block = idle_.extract(idle_.begin()).mapped();
    published_.erase(blocks_[block].key.value());
  } else {
    block = blank_.back();
    blank_.pop_back();
  }
  blocks_[block] = {.holders = 1};
  return block;
}

void BlockPool::Hold(int32_t block) {
  if (blocks_[block].holders++ == 0) idle_.erase(blocks_[block].released_at);
}

void BlockPool::Release(int32_t block) {
  Block& state = blocks_[block];
  if (--state.holders > 0) return;
  if (state.key) {
    idle_[state.released_at = ++releases_] = block;
  } else {
    blank_.push_back(block);
  }
}

void BlockPool::Publish(int32_t block, const PrefixKey& key) {
  if (!blocks_[block].key && published_.emplace(key, block).second) blocks_[block].key = key;
}

std::optional<int32_t> BlockPool::Find(const PrefixKey& key) const {
  const auto found = published_.find(key);
  return found == published_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ringlet::coordinator
