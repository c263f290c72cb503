#include "coordinator/server/responses/store.h"

#include <algorithm>

#include "coordinator/server/frontend/attempt.h"

namespace ringlet::coordinator {
namespace {

int64_t StoredBytes(const ResponseStore::Stored& stored) {
  return 256 + static_cast<int64_t>(stored.messages.capacity() + stored.response.capacity());
}

}  // namespace

void ResponseStore::Put(Stored stored) {
  const int64_t bytes = StoredBytes(stored);
  if (bytes > limit_) return;
  const std::lock_guard lock(mutex_);
  while (bytes_ + bytes > limit_ || stored_.size() == kMaxResponses)
    Remove(std::prev(stored_.end()));
  stored_.push_front(std::make_shared<const Stored>(std::move(stored)));
  bytes_ += bytes;
}

std::shared_ptr<const ResponseStore::Stored> ResponseStore::Get(const std::string& id,
                                                                const std::string& field) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(stored_, id, &Stored::id);
  if (found == stored_.end()) {
    throw NotFound(field,
                   "names no stored response. Only the latest are kept, and only until the server "
                   "stops. Send the whole conversation as input.");
  }
  stored_.splice(stored_.begin(), stored_, found);
  return *found;
}

void ResponseStore::Erase(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(stored_, id, &Stored::id);
  if (found != stored_.end()) Remove(found);
}

void ResponseStore::Remove(List::iterator entry) {
  bytes_ -= StoredBytes(**entry);
  stored_.erase(entry);
}

}  // namespace ringlet::coordinator
