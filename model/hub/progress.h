#pragma once

#include <cstdint>
#include <cstdio>
#include <deque>
#include <mutex>
#include <string>

#include "core/log.h"
#include "model/hub/timer.h"

namespace ringlet::model::hub {

// Shows how far a download is: one redrawn line on a terminal, and elsewhere a plain line at the
// start, at the end and every ten seconds between. Thread-safe.
class ProgressBar {
 public:
  // Shows nothing if `out` is null.
  ProgressBar(std::FILE* out, std::string label, int64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // The speed, and the time left, come from the calls of the last half minute.
  void Show(int64_t bytes, Clock::time_point now = Clock::now());

  // Logs on a line of its own. The bar returns below it.
  void Log(LogLevel level, const std::string& message);

 private:
  struct Sample {
    int64_t bytes;
    Clock::time_point time;
  };

  void AddSample(int64_t bytes, Clock::time_point now);
  std::string Figures(int64_t bytes, Clock::time_point now) const;
  void Redraw(int64_t bytes, const std::string& figures) const;

  std::FILE* out_;
  std::string label_;
  int64_t total_bytes_;
  bool is_terminal_;
  std::mutex mutex_;
  std::deque<Sample> samples_;  // Oldest first, and at least a second apart.
  bool line_open_ = false;
  int64_t shown_bytes_ = -1;  // Negative until something is shown.
  Clock::time_point shown_at_;
};

// "45 s", "12 min", "3 h 5 min".
std::string FormatSeconds(int64_t seconds);

}  // namespace ringlet::model::hub
