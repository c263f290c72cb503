#pragma once

#include <atomic>
#include <ctime>
#include <memory>
#include <mutex>
#include <optional>

#include "core/clock.h"
#include "proto/messages.h"
#include "transport/traffic.h"

namespace ringlet::worker {

// What a worker's heartbeats report. It outlives the epochs, so that its counters only grow. The
// executor writes it, and any thread may read.
class Telemetry {
 public:
  transport::Traffic& traffic() { return traffic_; }
  void SetLoaded(double share);
  // A download counts as progress for as long as this is held, since it has deadlines of its own.
  [[nodiscard]] std::shared_ptr<void> BeginDownload() {
    ++downloads_;
    return {this, [](Telemetry* telemetry) { --telemetry->downloads_; }};
  }

  // `waited` is the part of `took` that was spent waiting for other ranks.
  void AddStep(Duration took, Duration waited);

  // As ModelRunner::expert_tokens gives them.
  void SetExpertTokenCounts(const std::vector<std::vector<int64_t>>& token_counts);

  // Steps that have been taken and not answered.
  std::atomic<int>& open_steps() { return open_steps_; }
  void MarkProgress() { ++progress_; }
  // While the calling thread runs the kernels itself, its use of the processor is progress too. It
  // must turn this off before it ends.
  void CountProcessorTime(bool counts);

  proto::Activity ReadActivity();
  proto::Heartbeat Read();

 private:
  transport::Traffic traffic_;
  std::atomic<float> loaded_ = 0;
  std::atomic<int> downloads_ = 0;
  std::atomic<int> open_steps_ = 0;
  std::atomic<uint64_t> progress_ = 0;
  std::mutex mutex_;
  std::optional<clockid_t> processor_clock_;
  Duration processor_time_{};  // At the last reading.
  Duration computing_{};
  Duration waiting_{};
  proto::ExpertLoad experts_;
};

}  // namespace ringlet::worker
