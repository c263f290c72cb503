#pragma once

#include <memory>
#include <string>

#include "core/clock.h"
#include "core/speculation.h"

namespace ringlet::coordinator {

class MemoryBudget;
struct ClusterView;
struct SchedulerLoad;

// Of one choice of one request. Metrics keeps it up to date.
struct RequestTimes {
  TimePoint arrived;
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  TimePoint started;
  TimePoint first_token;
  TimePoint last_token;
};

// Labels are only ever the operator's words and our own, never a client's. Any thread may use it.
class Metrics {
 public:
  static constexpr const char* kAbandoned = "abandoned";

  explicit Metrics(const std::string& model_name);
  ~Metrics();

  void OnStarted(RequestTimes& times, int64_t cached_tokens);
  void OnTokens(RequestTimes& times, int64_t count);
  void OnAcceptance(const Acceptance& acceptance);
  void OnSuccess(const RequestTimes& times, const char* reason);
  // Of all the choices of one prompt.
  void OnLongestChoice(int64_t generated_tokens);
  // `cause` is kAbandoned, or the name of a kind of rejection.
  void OnFailure(const char* cause);

  // Over the last RecentRate::kWindow.
  double GeneratedTokensPerSecond() const;

  // In Prometheus's text format.
  std::string Scrape(const ClusterView& view, const SchedulerLoad& load, int world_size,
                     const MemoryBudget& memory) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace ringlet::coordinator
