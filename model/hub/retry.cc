#include "model/hub/retry.h"

#include <algorithm>

#include "core/log.h"
#include "model/hub/progress.h"

namespace ringlet::model::hub {
namespace {

constexpr Duration kFirstDelay = std::chrono::seconds(1);
constexpr Duration kLongestDelay = std::chrono::seconds(30);

std::string Format(Clock::duration duration) {
  return FormatSeconds(std::chrono::round<std::chrono::seconds>(duration).count());
}

}  // namespace

void Backoff::HoldFor(Duration wait) {
  const std::lock_guard lock(mutex_);
  held_until_ = std::max(held_until_, timer_.Now() + wait);
}

void Backoff::WaitWhileHeld(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (timer_.Now() < held_until_) {
    const Clock::time_point until = held_until_;
    lock.unlock();
    timer_.SleepUntil(until, stop);
    lock.lock();
  }
}

bool Backoff::ShouldAnnounce(Duration wait) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = timer_.Now();
  if (now < announced_until_ && wait < 2 * announced_wait_) return false;
  announced_until_ = now + wait;
  announced_wait_ = wait;
  return true;
}

Retries::Retries(Backoff& backoff, Duration patience, std::string goal, std::stop_token stop,
                 Warn warn)
    : backoff_(backoff),
      patience_(patience),
      goal_(std::move(goal)),
      stop_(std::move(stop)),
      warn_(std::move(warn)) {}

void Retries::WaitAfter(const TransientError& failure) {
  const Clock::time_point now = backoff_.timer().Now();
  if (failures_++ == 0) first_failure_ = now;
  const Duration patience = backoff_.answered() ? patience_ : std::min(patience_, kBriefPatience);
  if (failure.retry_after > patience) {
    throw Error(
        "Cannot {}: {}, and asks for a wait of {}. Try again then; the download will resume.",
        goal_, failure.what(), Format(failure.retry_after));
  }
  if (now - first_failure_ >= patience) {
    throw Error(
        "Cannot {} after {} attempts in {}: {}. Check the network or try again later; the "
        "download will resume.",
        goal_, failures_, Format(now - first_failure_), failure.what());
  }
  const Duration doubled = kFirstDelay * (1 << std::min(failures_ - 1, 16));
  const Duration delay = std::max(std::min(doubled, kLongestDelay), failure.retry_after);
  if (backoff_.ShouldAnnounce(delay)) {
    const std::string message =
        fmt::format("Cannot {}: {}. Trying again in {} s, and for up to {}.", goal_, failure.what(),
                    std::chrono::ceil<std::chrono::seconds>(delay).count(),
                    Format(std::max<Clock::duration>(first_failure_ + patience - now, delay)));
    warn_ ? warn_(message) : LogWarning("{}", message);
  }
  backoff_.timer().SleepUntil(now + delay, stop_);
}

}  // namespace ringlet::model::hub
