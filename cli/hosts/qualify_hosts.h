#pragma once

#include <future>
#include <stop_token>

#include "cli/commands.h"
#include "cli/hosts/remote_host.h"
#include "cli/json_output.h"

namespace ringlet::cli {

// `ringlet qualify` on the other hosts, while this one runs its own.
class RemoteQualification {
 public:
  explicit RemoteQualification(const QualifyArguments& arguments);
  ~RemoteQualification() { stop_.request_stop(); }

  // Adds their receipts to this machine's under "hosts", and has it pass only if they all do.
  void AddTo(Json& receipt, bool quiet);

 private:
  std::vector<RemoteHost> hosts_;
  std::stop_source stop_;
  std::future<std::vector<RemoteHost::Ending>> endings_;
};

}  // namespace ringlet::cli
