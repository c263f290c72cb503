#include "proto/fabric_json.h"

#include <nlohmann/json.hpp>

#include "coordinator/fabric/findings.h"
#include "core/json_file.h"
#include "core/os/file.h"
#include "core/os/scratch_folder.h"
#include "tests/support/errors.h"

namespace ringlet::proto {
namespace {

using nlohmann::json;

// Never rewrite it: it stands for the reports that users have saved.
constexpr const char* kSavedReport = RINGLET_TEST_DATA "/fabric/four_sparks.format1.json";

TEST(SavedReport, OfFormatOneStillOpens) {
  const coordinator::FabricVerdict verdict(ReadReport(kSavedReport));
  EXPECT_EQ(verdict.topology.shape, coordinator::Topology::Shape::kRing);
  EXPECT_THAT(verdict.topology.order, testing::ElementsAre(1, 3, 0, 2));
  EXPECT_TRUE(verdict.findings.empty());

  json saved = ReadJsonObject(kSavedReport);
  saved.erase("note");
  const json written = ReportToJson(verdict.report).flatten();
  const json facts = saved.flatten();
  for (const auto& [path, value] : facts.items()) EXPECT_EQ(written.at(path), value) << path;
}

TEST(SavedReport, IsRefusedWithTheCauseIfDamaged) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "report.json";
  for (const auto& [where, value, cause] : std::vector<std::tuple<const char*, json, const char*>>{
           {"/format", 2, "its format is 2"},
           {"/transport", "pigeon", "unknown transport"},
           {"/nodes", json::array(), "it has 0 nodes"},
           {"/nodes/0/name", "", "no name"},
           {"/nodes/0/ports/0/mtu", "large", "must be number"},
           {"/nodes/0/ports/0/mtu", 1e53, "1e+53 where an integer belongs"},
           {"/probes/0/a", 0.5, "0.5 where an integer belongs"},
           {"/probes/0", json::object(), "not found"},
           {"/probes/0/a", -1, "not there"},
           {"/probes/0/b", 4, "not there"},
           {"/probes/0/port_b", 4, "not there"}}) {
    json report = ReadJsonObject(kSavedReport);
    report[json::json_pointer(where)] = value;
    WriteFile(path, report.dump());
    EXPECT_THAT([&] { ReadReport(path); }, FailsWith("report.json", cause, "ringlet doctor"));
  }
}

}  // namespace
}  // namespace ringlet::proto
