#include "cli/hosts/qualify_hosts.h"

#include <fmt/format.h>

#include "model/hub/names.h"

namespace ringlet::cli {

RemoteQualification::RemoteQualification(const QualifyArguments& arguments)
    : hosts_(PrepareHosts(arguments.hosts)) {
  std::vector<std::string> command = {"qualify", "--json", "--receipt=/dev/null",
                                      fmt::format("--device={}", NameOf(arguments.device)),
                                      "--kernels=" + arguments.kernels};
  for (const std::string& part : arguments.parts) command.push_back("--only=" + part);
  if (arguments.small) command.emplace_back("--small");
  endings_ = std::async(std::launch::async, RunOnHosts, std::cref(hosts_), std::move(command),
                        stop_.get_token());
}

void RemoteQualification::AddTo(Json& receipt, bool quiet) {
  const std::vector<RemoteHost::Ending> endings = endings_.get();
  for (size_t i = 0; i < hosts_.size(); ++i) {
    Json theirs = Json::parse(endings[i].output, nullptr, /*allow_exceptions=*/false);
    if (!theirs.contains("checks")) {
      const Json check = {{"name", "Running"}, {"result", "failed"}, {"detail", endings[i].cause}};
      theirs = {{"passed", false}, {"checks", Json::array({check})}};
    }
    const bool passed = theirs["passed"] == true;
    if (!passed) receipt["passed"] = false;
    for (const Json& check : theirs["checks"]) {
      if (quiet || check.value("result", "") != "failed") continue;
      fmt::print("[{}] failed {}\n", hosts_[i].name(),
                 model::hub::Printable(check.value("name", "") + ": " + check.value("detail", "")));
    }
    if (!quiet)
      fmt::print("{:<9} {}: {} checks\n", passed ? "passed" : "failed", hosts_[i].name(),
                 theirs["checks"].size());
    receipt["hosts"][hosts_[i].name()] = std::move(theirs);
  }
}

}  // namespace ringlet::cli
