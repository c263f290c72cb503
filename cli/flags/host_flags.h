#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace ringlet::cli {

void AddHosts(CLI::App& app, std::vector<std::string>& hosts, const std::string& help);
void AddShardCacheSize(CLI::App& app, const std::function<void(int64_t)>& set);
void AddCacheArguments(CLI::App& app, CacheArguments& cache);

// With --hosts, each machine has one worker unless --workers says more. Throws InputError.
void CountHostsWorkers(const CLI::App& app, const std::vector<std::string>& hosts, int& workers);

}  // namespace ringlet::cli
