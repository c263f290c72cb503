#include "model/hub/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/units.h"

namespace ringlet::model::hub {
namespace {

constexpr Duration kRedrawInterval{100};
constexpr Duration kLineInterval = std::chrono::seconds(10);
constexpr Duration kSpeedWindow = std::chrono::seconds(30);

int64_t Scale(int64_t part, int64_t whole, int64_t steps) {
  return whole == 0 ? steps : std::min(part, whole) * steps / whole;
}

int64_t ColumnsOf(std::FILE* terminal) {
  winsize size = {};
  return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A closed stream is no reason to give up a download, so failures are ignored.
void Put(std::FILE* out, const std::string& text) {
  std::fputs(text.c_str(), out);
  std::fflush(out);
}

}  // namespace

ProgressBar::ProgressBar(std::FILE* out, std::string label, int64_t total_bytes)
    : out_(out),
      label_(std::move(label)),
      total_bytes_(total_bytes),
      is_terminal_(out != nullptr && isatty(fileno(out)) == 1) {}

ProgressBar::~ProgressBar() {
  if (line_open_) std::fputc('\n', out_);
}

void ProgressBar::Show(int64_t bytes, Clock::time_point now) {
  if (out_ == nullptr) return;
  const std::lock_guard lock(mutex_);
  AddSample(bytes, now);
  const bool due =
      shown_bytes_ < 0 || now - shown_at_ >= (is_terminal_ ? kRedrawInterval : kLineInterval);
  if (bytes == total_bytes_ ? shown_bytes_ == total_bytes_ : !due) return;
  shown_bytes_ = bytes;
  shown_at_ = now;
  if (is_terminal_) {
    Redraw(bytes, Figures(bytes, now));
    line_open_ = true;
  } else {
    Put(out_, fmt::format("Downloading {}: {}\n", label_, Figures(bytes, now)));
  }
}

void ProgressBar::Log(LogLevel level, const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(line_open_, false)) Put(out_, "\r\x1b[K");
  WriteLog(level, message);
}

void ProgressBar::AddSample(int64_t bytes, Clock::time_point now) {
  if (!samples_.empty() && bytes < samples_.front().bytes) samples_.clear();  // A file began anew.
  if (samples_.empty() || now - samples_.back().time >= std::chrono::seconds(1)) {
    samples_.push_back({bytes, now});
  }
  while (samples_.size() > 1 && now - samples_[1].time >= kSpeedWindow) samples_.pop_front();
}

std::string ProgressBar::Figures(int64_t bytes, Clock::time_point now) const {
  std::string figures =
      fmt::format("{}% of {}", Scale(bytes, total_bytes_, 100), FormatBytes(total_bytes_));
  const Sample& oldest = samples_.front();
  const double seconds = std::chrono::duration<double>(now - oldest.time).count();
  if (seconds <= 0) return figures;
  const auto speed = static_cast<int64_t>(static_cast<double>(bytes - oldest.bytes) / seconds);
  if (speed <= 0) return figures;
  figures += fmt::format(", {}/s", FormatBytes(speed));
  if (bytes < total_bytes_) {
    figures += fmt::format(", {} left", FormatSeconds(DivideUp(total_bytes_ - bytes, speed)));
  }
  return figures;
}

// A line that wraps cannot be redrawn, so the label gives way on a narrow terminal.
void ProgressBar::Redraw(int64_t bytes, const std::string& figures) const {
  constexpr int64_t kCells = 16;
  constexpr int64_t kBarAndFigures = kCells + 50;
  const int64_t width = ColumnsOf(out_) - 1;
  const int64_t filled = Scale(bytes, total_bytes_, kCells);
  const std::string label = label_.substr(label_.find('/') + 1);
  const std::string line =
      fmt::format("{} [{}{}] {}", label.substr(0, std::max<int64_t>(width - kBarAndFigures, 0)),
                  std::string(filled, '#'), std::string(kCells - filled, '-'), figures);
  Put(out_, fmt::format("\r{}\x1b[K", line.substr(0, width)));
}

std::string FormatSeconds(int64_t seconds) {
  if (seconds < 100) return fmt::format("{} s", seconds);
  const int64_t minutes = DivideUp(seconds, 60);
  if (minutes < 100) return fmt::format("{} min", minutes);
  return fmt::format("{} h {} min", minutes / 60, minutes % 60);
}

}  // namespace ringlet::model::hub
