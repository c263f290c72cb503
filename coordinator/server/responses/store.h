#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

namespace ringlet::coordinator {

// The responses that `previous_response_id` can name. They may take a sixteenth as much memory as
// requests do, and the one that was used longest ago goes first. Any thread may use it.
class ResponseStore {
 public:
  static constexpr int64_t kShareOfMemory = 16;
  static constexpr size_t kMaxResponses = 4096;

  struct Stored {
    std::string id;
    std::string messages;  // As a JSON list: all of the conversation but its instructions.
    std::string response;
  };

  explicit ResponseStore(int64_t request_memory) : limit_(request_memory / kShareOfMemory) {}

  // One that is larger than the whole store is not kept.
  void Put(Stored stored);
  // Throws NotFound for `field`.
  std::shared_ptr<const Stored> Get(const std::string& id, const std::string& field);
  void Erase(const std::string& id);

 private:
  using List = std::list<std::shared_ptr<const Stored>>;
  void Remove(List::iterator entry);

  int64_t limit_;
  std::mutex mutex_;
  int64_t bytes_ = 0;
  List stored_;  // The last used first.
};

}  // namespace ringlet::coordinator
