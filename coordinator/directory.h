#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace ringlet::coordinator {

// Ports by id. Any thread may use it.
template <class Id, class Port>
class Directory {
 public:
  Id Add(std::shared_ptr<Port> port) {
    const std::lock_guard lock(mutex_);
    return ports_.emplace(Id{++last_id_}, std::move(port)).first->first;
  }
  void Remove(Id id) {
    const std::lock_guard lock(mutex_);
    ports_.erase(id);
  }
  // Null if it has been removed.
  std::shared_ptr<Port> Find(Id id) const {
    const std::lock_guard lock(mutex_);
    const auto found = ports_.find(id);
    return found == ports_.end() ? nullptr : found->second;
  }

 private:
  mutable std::mutex mutex_;
  std::map<Id, std::shared_ptr<Port>> ports_;
  uint64_t last_id_ = 0;
};

}  // namespace ringlet::coordinator
