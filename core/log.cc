#include "core/log.h"

#include <array>
#include <memory>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

namespace ringlet::inline core {
namespace {

spdlog::logger MakeLogger(const std::string& name) {
  spdlog::logger logger(name, std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  logger.set_pattern("%H:%M:%S.%e %^%l%$ %n: %v");
  return logger;
}

spdlog::logger& Logger() {
  static spdlog::logger logger = MakeLogger("ringlet");
  return logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void ConfigureLog(const std::string& process_name, LogLevel level) {
  Logger() = MakeLogger(process_name);
  Logger().set_level(ToSpdlog(level));
}

void WriteLog(LogLevel level, std::string_view message) {
  std::string line;
  for (const char c : message) {
    const auto byte = static_cast<unsigned char>(c);
    line += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace ringlet::inline core
