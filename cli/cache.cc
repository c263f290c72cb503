// `ringlet cache`: the shards that this machine has received from others.
#include <algorithm>

#include "cli/commands.h"
#include "cli/hosts/remote_host.h"
#include "cli/json_output.h"
#include "cli/table.h"
#include "core/error.h"
#include "model/hub/names.h"
#include "worker/worker.h"

namespace ringlet::cli {
namespace {

using Listing = model::ShardCache::Listing;

std::string IdOf(const Listing& shard) { return fmt::format("{:016x}", shard.digest); }

Json ManageOwnCache(const CacheArguments& arguments) {
  const model::ShardCache cache = worker::OwnShardCache();
  Json report = {{"folder", cache.root().string()}, {"shards", Json::array()}, {"freed_bytes", 0}};
  int64_t freed = 0;
  for (const Listing& shard : cache.List()) {
    const bool named = arguments.ids.empty() || std::ranges::count(arguments.ids, IdOf(shard)) > 0;
    if (arguments.action == "clear" && named && cache.Remove(shard.digest)) {
      report["freed_bytes"] = freed += shard.disk_bytes;
      continue;
    }
    const auto idle = std::filesystem::file_time_type::clock::now() - shard.used;
    report["shards"].push_back({{"id", IdOf(shard)},
                                {"model", shard.label.model},
                                {"world_size", shard.label.plan_memory.size()},
                                {"bytes", shard.disk_bytes},
                                {"whole", shard.whole},
                                {"in_use", shard.in_use},
                                {"days_since_loaded", idle / std::chrono::days(1)}});
  }
  return report;
}

void PrintCache(const Json& report, bool cleared) {
  std::vector<TableRow> rows = {{"id", "size", "ranks", "state", "model"}};
  int64_t total = 0;
  for (const Json& shard : report.at("shards")) {
    const std::string state = shard.at("in_use") ? "in use"
                              : shard.at("whole")
                                  ? fmt::format("idle {} d", shard.at("days_since_loaded").dump())
                                  : "partial";
    rows.push_back({model::hub::Printable(shard.at("id").get<std::string>()),
                    FormatBytes(shard.at("bytes")), shard.at("world_size").dump(), state,
                    model::hub::Printable(shard.at("model").get<std::string>())});
    total += shard.at("bytes").get<int64_t>();
  }
  if (cleared) fmt::print("Freed {}. ", FormatBytes(report.at("freed_bytes")));
  fmt::print("{} in {}\n{}", rows.size() > 1 ? FormatBytes(total) : "No shards",
             model::hub::Printable(report.at("folder").get<std::string>()),
             rows.size() > 1 ? FormatTable(rows) : "");
}

}  // namespace

int Cache(const CacheArguments& arguments) {
  const bool clears = arguments.action == "clear";
  if (!clears && !arguments.ids.empty()) throw InputError("Only `ringlet cache clear` takes ids.");
  const std::vector<RemoteHost> hosts = PrepareHosts(arguments.hosts);
  std::vector<std::string> command = {"cache", "--json", "--", arguments.action};
  command.insert(command.end(), arguments.ids.begin(), arguments.ids.end());
  const std::vector<RemoteHost::Ending> endings = RunOnHosts(hosts, command);
  Json report = ManageOwnCache(arguments);
  if (!arguments.json) PrintCache(report, clears);
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (endings[i].status != 0) throw Error("{}", endings[i].cause);
    const Json& theirs = report["hosts"][hosts[i].name()] = Json::parse(endings[i].output);
    if (arguments.json) continue;
    fmt::print("{}: ", hosts[i].name());
    PrintCache(theirs, clears);
  }
  if (arguments.json) PrintJson(report);
  return 0;
}

}  // namespace ringlet::cli
