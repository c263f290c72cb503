#pragma once

#include <functional>
#include <mutex>
#include <stop_token>

#include "coordinator/scheduler/scheduler_actor.h"
#include "coordinator/server/frontend/choice.h"
#include "coordinator/server/frontend/metrics.h"
#include "coordinator/server/frontend/request_log.h"
#include "coordinator/server/memory_budget.h"

namespace ringlet::coordinator {

// One job under way: a request for each choice, whose tokens it detokenises for the listener, on
// the reply strand. The scheduler's actor keeps it alive until it ends. Any thread may use it.
class Generation : public std::enable_shared_from_this<Generation> {
 public:
  struct Part {
    Request request;
    Choice choice;
  };

  // `memory` grows with the answers. `on_end` is called once, however the job ends.
  Generation(std::string id, SchedulerActor& scheduler, Metrics& metrics, RequestLog& log,
             std::shared_ptr<Reservation> memory, std::shared_ptr<JobListener> listener,
             std::function<void()> on_end);

  // A stop request on `gone` cancels the job.
  void Begin(const Accepted& accepted, std::vector<Part> parts, TimePoint arrived,
             const std::stop_token& gone);
  void Fail(const Rejection& rejection);

 private:
  class Port;
  struct Open {
    RequestId id{};
    std::optional<Choice> choice;  // Until it ends.
    RequestTimes times;
  };

  void Start(size_t index, const Started& started);
  void Deliver(size_t index, const Progress& progress);
  void Complete();
  void Close(Open& open);
  // False if the job had ended already. Choices that are still open count as `failure`s.
  bool End(const char* failure);

  std::string id_;
  SchedulerActor& scheduler_;
  Metrics& metrics_;
  RequestLog& log_;
  std::shared_ptr<Reservation> memory_;
  std::shared_ptr<JobListener> listener_;
  std::function<void()> on_end_;

  std::recursive_mutex mutex_;  // A listener that finds its client gone says so from within a call.
  std::vector<Open> choices_;
  int choices_per_prompt_ = 1;
  size_t unfinished_ = 0;
  bool ended_ = false;
  Usage usage_;
  std::optional<std::stop_callback<std::function<void()>>> on_gone_;
};

}  // namespace ringlet::coordinator
