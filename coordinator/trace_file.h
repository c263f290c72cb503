#pragma once

#include <condition_variable>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "core/units.h"
#include "proto/messages.h"

namespace ringlet::coordinator {

// Moves the times of another host onto this one's clock.
class ClockOffset {
 public:
  // What to add to that host's times. The quickest of the recent messages is taken to have needed
  // no time, so the result is late by about the latency of one.
  Duration Update(TimePoint sent, TimePoint arrived);

 private:
  std::deque<Duration> recent_;
  Duration offset_{};
};

// Writes the ranks' steps as they arrive, in Chrome's trace format. Viewers open a file that lacks
// its end, so a crash loses nothing. Any thread may use it.
class TraceFile {
 public:
  // Throws InputError if the file cannot be written. Later failures only end the trace.
  explicit TraceFile(std::string path, int64_t max_bytes = 256 * kMiB);
  ~TraceFile();

  // Never waits for the disk: steps are left out if that falls behind.
  void Add(proto::StepTrace trace, TimePoint arrived);

 private:
  void Run(const std::stop_token& stop);
  void Write(const proto::StepTrace& trace, TimePoint arrived);
  void Append(const std::string& events);

  const std::string path_;
  const std::string own_host_id_;
  const TimePoint origin_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::pair<proto::StepTrace, TimePoint>> unwritten_;
  bool fell_behind_ = false;

  // Only the writer touches these.
  std::ofstream file_;
  int64_t room_;
  std::map<std::string, ClockOffset> offsets_;  // By host.
  std::map<Rank, std::string> host_names_;      // As last written.

  std::jthread writer_;
};

}  // namespace ringlet::coordinator
