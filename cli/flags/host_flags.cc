#include "cli/flags/host_flags.h"

#include "core/error.h"
#include "model/shard_cache/shard_cache.h"

namespace ringlet::cli {

void AddHosts(CLI::App& app, std::vector<std::string>& hosts, const std::string& help) {
  app.add_option("--hosts", hosts, help)->delimiter(',')->allow_extra_args(false)->default_str("");
}

void AddShardCacheSize(CLI::App& app, const std::function<void(int64_t)>& set) {
  app.add_option_function<std::string>(
         "--shard-cache-size", [set](const std::string& size) { set(ParseSize(size)); },
         "The most that a node keeps on disk of shards that it gets from others")
      ->default_str(fmt::format("{}GiB", model::ShardCache::kDefaultLimit / kGiB));
}

void AddCacheArguments(CLI::App& app, CacheArguments& cache) {
  app.add_option("ACTION", cache.action, "clear deletes the shards that are not in use")
      ->check(CLI::IsMember({"list", "clear"}));
  app.add_option("IDS", cache.ids, "The shards to delete [all]")
      ->default_str("")
      ->check([](const std::string& id) {
        const bool is_id = id.size() == 16 && id.find_first_not_of("0123456789abcdef") == id.npos;
        return is_id ? "" : "Give ids as `ringlet cache` lists them";
      });
  AddHosts(app, cache.hosts, "Other machines to do the same on, over ssh");
}

void CountHostsWorkers(const CLI::App& app, const std::vector<std::string>& hosts, int& workers) {
  if (hosts.empty()) return;
  const int machines = static_cast<int>(hosts.size()) + 1;
  if (app.count("--workers") == 0) workers = machines;
  if (workers >= machines) return;
  throw InputError(
      "--workers is {}, but with this machine --hosts makes {}. Leave it out, or give the number "
      "of all their GPUs.",
      workers, machines);
}

}  // namespace ringlet::cli
