#include "cli/hosts/remote_workers.h"

#include <algorithm>
#include <condition_variable>

#include "core/error.h"
#include "core/log.h"

namespace ringlet::cli {
namespace {

constexpr Duration kFirstRedialPause = std::chrono::seconds(1);
constexpr Duration kLongestRedialPause = std::chrono::seconds(16);
constexpr int kBadInputStatus = 2;

}  // namespace

void RemoteWorkers::Start(RemoteHost host, NodeOrder order) {
  threads_.emplace_back([this, host = std::move(host), order = std::move(order)]() mutable {
    try {
      Supervise(host, order);
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  });
}

void RemoteWorkers::Report(NodeBeat beat) {
  const std::lock_guard lock(mutex_);
  beat_ = std::move(beat);
  if (failure_) std::rethrow_exception(failure_);
}

NodeBeat RemoteWorkers::Latest() {
  const std::lock_guard lock(mutex_);
  return beat_;
}

void RemoteWorkers::Supervise(RemoteHost& host, const NodeOrder& order) {
  const std::stop_token stop = stop_.get_token();
  Duration pause = kFirstRedialPause;
  for (bool first = true; !stop.stop_requested(); first = false) {
    const int64_t rings = Latest().rings;
    RemoteHost::Ending ending;
    try {
      if (!first) host.Prepare(stop);
      ending = host.Run(order, [this] { return Latest(); }, stop);
    } catch (const Error& error) {
      ending = {.status = 1, .cause = error.what()};
    }
    if (stop.stop_requested()) return;
    if (ending.status == kBadInputStatus) throw InputError("{}", ending.cause);
    if (!Latest().restarts) throw Error("{}", ending.cause);
    if (first || Latest().rings != rings) pause = kFirstRedialPause;
    LogWarning("{} Starting it again in {:g} s.", ending.cause, ToSeconds(pause));
    std::unique_lock lock(mutex_);
    std::condition_variable_any().wait_for(lock, stop, pause, [] { return false; });
    pause = std::min(2 * pause, kLongestRedialPause);
  }
}

}  // namespace ringlet::cli
