#pragma once

#include <atomic>

#include "coordinator/scheduler/scheduler.h"
#include "coordinator/server/frontend/job.h"

namespace ringlet::coordinator {

// What the log says of requests. No line holds any of a prompt or an answer. Any thread may use it.
class RequestLog {
 public:
  static constexpr auto kThroughputPeriod = std::chrono::seconds(10);

  explicit RequestLog(bool every_request) : every_request_(every_request) {}

  void OnAccepted(const Job& job, const Accepted& accepted) const;
  void OnComplete(std::string_view id, const Usage& usage, TimePoint arrived) const;
  static void OnFailure(std::string_view id, const Rejection& rejection);

  void OnStarted(int64_t prompt_tokens, int64_t cached_tokens) {
    prompt_tokens_ += prompt_tokens;
    cached_tokens_ += cached_tokens;
  }
  void OnTokens(int64_t count) { generated_tokens_ += count; }
  // Once in each period. It writes nothing for an idle one.
  void WriteThroughput(const SchedulerLoad& load, int64_t cache_pages);

 private:
  bool every_request_;
  std::atomic<int64_t> prompt_tokens_ = 0;  // These three are since the last line.
  std::atomic<int64_t> cached_tokens_ = 0;
  std::atomic<int64_t> generated_tokens_ = 0;
};

}  // namespace ringlet::coordinator
