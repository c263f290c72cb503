#include "worker/telemetry.h"

#include <pthread.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/os/host.h"

namespace ringlet::worker {

void Telemetry::SetLoaded(double share) {
  if (loaded_.exchange(static_cast<float>(share)) != static_cast<float>(share)) MarkProgress();
}

void Telemetry::AddStep(Duration took, Duration waited) {
  MarkProgress();
  const std::lock_guard lock(mutex_);
  computing_ += std::max(took - waited, Duration{});
  waiting_ += waited;
}

void Telemetry::SetExpertTokenCounts(const std::vector<std::vector<int64_t>>& token_counts) {
  proto::ExpertLoad load;
  for (const std::vector<int64_t>& layer : token_counts) {
    const int64_t total = std::accumulate(layer.begin(), layer.end(), int64_t{0});
    load.imbalance.push_back(total == 0 ? 0
                                        : static_cast<float>(std::ranges::max(layer)) *
                                              static_cast<float>(layer.size()) /
                                              static_cast<float>(total));
    load.token_counts.resize(std::max(load.token_counts.size(), layer.size()));
    for (size_t expert = 0; expert < layer.size(); ++expert)
      load.token_counts[expert] += layer[expert];
  }
  const std::lock_guard lock(mutex_);
  experts_ = std::move(load);
}

void Telemetry::CountProcessorTime(bool counts) {
  const std::lock_guard lock(mutex_);
  processor_clock_.reset();
  if (counts) pthread_getcpuclockid(pthread_self(), &processor_clock_.emplace());
}

proto::Activity Telemetry::ReadActivity() {
  proto::Activity activity{.stepping = open_steps_ > 0};
  if (const int peer = traffic_.awaited; peer != transport::Traffic::kNobody) {
    activity.awaited = Rank{peer};
    activity.exchange = traffic_.awaited_exchange;
  }
  if (downloads_ > 0) MarkProgress();
  const std::lock_guard lock(mutex_);
  if (timespec used{}; processor_clock_ && clock_gettime(*processor_clock_, &used) == 0) {
    const Duration total =
        std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    // Napping for a peer takes a little time too.
    if (std::exchange(processor_time_, total) != total && !activity.awaited) ++progress_;
  }
  activity.progress = progress_ + traffic_.wakings;
  for (const transport::Traffic::Peer& peer : traffic_.peers) activity.progress += peer.sent_bytes;
  return activity;
}

proto::Heartbeat Telemetry::Read() {
  proto::Heartbeat beat{.peak_resident_bytes = PeakResidentBytes(),
                        .loaded = loaded_,
                        .resident_bytes = ResidentBytes(),
                        .activity = ReadActivity()};
  for (int peer = 0; peer < kMaxRanks; ++peer) {
    const proto::LinkTotals link{Rank{peer}, traffic_.peers[peer].sent_bytes,
                                 traffic_.peers[peer].errors};
    if (link.sent_bytes > 0 || link.errors > 0) beat.links.push_back(link);
  }
  const std::lock_guard lock(mutex_);
  beat.compute_seconds = ToSeconds(computing_);
  beat.wait_seconds = ToSeconds(waiting_);
  beat.experts = experts_;
  return beat;
}

}  // namespace ringlet::worker
