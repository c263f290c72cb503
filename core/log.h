#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace ringlet::inline core {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Names this process in its log lines and hides those below `level`. Call before starting threads.
void ConfigureLog(const std::string& process_name, LogLevel level);

// Writes one line to standard error. Control characters are escaped, so text from a peer or a file
// cannot forge a line.
void WriteLog(LogLevel level, std::string_view message);

template <class... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ringlet::inline core
