#include "coordinator/trace_file.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/os/file.h"
#include "core/os/host.h"
#include "core/os/scratch_folder.h"

namespace ringlet::coordinator {
namespace {

using std::chrono::hours;
using std::chrono::microseconds;
using std::chrono::milliseconds;

proto::StepTrace StepOf(Rank rank, const std::string& host, TimePoint start) {
  const TimePoint end = start + std::chrono::nanoseconds(2'000'007);
  return {rank, "a \"name\"\xFF", host, end, 1, 1, 1, {{Span::Kind::kStep, "Decode", start, end}}};
}

std::vector<nlohmann::json> SpansIn(const std::filesystem::path& path) {
  std::vector<nlohmann::json> events = nlohmann::json::parse(ReadFile(path, kMiB));
  std::erase_if(events, [](const nlohmann::json& event) { return event["ph"] != "X"; });
  return events;
}

TEST(TraceFile, LinesUpHostsWhoseClocksDiffer) {
  const ScratchFolder folder;
  {
    TraceFile file(folder.path() / "trace.json");
    const TimePoint start = Clock::now();
    const proto::StepTrace here = StepOf(Rank{0}, HostId(), start);
    file.Add(here, here.sent + milliseconds(9));
    file.Add(StepOf(Rank{1}, "far", start + hours(5)), here.sent + microseconds(40));
    file.Add(StepOf(Rank{2}, "far", start + hours(5)), here.sent + milliseconds(9));
  }
  const auto spans = SpansIn(folder.path() / "trace.json");
  ASSERT_EQ(spans.size(), 3);
  EXPECT_NEAR(spans[1]["ts"].get<double>() - spans[0]["ts"].get<double>(), 40, 1e-6);
  EXPECT_EQ(spans[2]["ts"], spans[1]["ts"]);
  EXPECT_EQ(spans[2]["dur"], 2000.007);
}

TEST(TraceFile, StopsAtItsLimitAndStaysWhole) {
  const ScratchFolder folder;
  {
    TraceFile file(folder.path() / "trace.json", 1000);
    for (int i = 0; i < 100; ++i) file.Add(StepOf(Rank{0}, HostId(), Clock::now()), Clock::now());
  }
  EXPECT_LT(std::filesystem::file_size(folder.path() / "trace.json"), 1100);
  EXPECT_GT(SpansIn(folder.path() / "trace.json").size(), 3);
}

TEST(ClockOffset, FollowsADriftInEitherDirection) {
  for (const int sign : {-1, 1}) {
    ClockOffset clock;
    Duration offset{};
    for (int i = 0; i <= 10'000; ++i) {
      const TimePoint arrived = TimePoint(hours(1) + i * milliseconds(10));
      offset = clock.Update(arrived - sign * microseconds(i) - milliseconds(i % 7), arrived);
    }
    EXPECT_LT(std::chrono::abs(offset - sign * milliseconds(10)), microseconds(400));
  }
}

}  // namespace
}  // namespace ringlet::coordinator
