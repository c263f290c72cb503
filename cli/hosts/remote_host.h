#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "cli/hosts/child.h"
#include "cli/hosts/node_orders.h"

namespace ringlet::cli {

// Another machine, reached by the system's ssh with the user's own keys and config. Failures throw
// Error that names it. No text but constants and digests reaches its shell.
class RemoteHost {
 public:
  // `name` is as for ssh, with or without "user@". Throws InputError for one that is not.
  explicit RemoteHost(std::string name);

  const std::string& name() const { return name_; }
  // This machine's address, as that one sees it. After Prepare.
  const std::string& own_address() const { return own_address_; }

  // Reaches it, and copies this program there unless it has this very one.
  void Prepare(const std::stop_token& stop = {});

  struct Ending {
    int status = 0;
    std::string output;
    std::string cause;  // A sentence, if the status is not 0.
  };

  // Has `ringlet node` carry out an order there, and labels what it logs. Until it ends, or `stop`
  // has ended it, it is sent what `beat` returns four times a second.
  Ending Run(const NodeOrder& order, const std::function<NodeBeat()>& beat,
             const std::stop_token& stop) const;

 private:
  Child::Options Ssh(const std::string& script) const;
  std::string Explain(int status, const Child& ssh) const;
  // Returns its output.
  std::string Await(Child& ssh, Duration limit, const std::stop_token& stop) const;

  std::string name_;
  std::string own_address_;
};

// All at once. Throws InputError for a bad list, and one Error that names each that has failed.
std::vector<RemoteHost> PrepareHosts(const std::vector<std::string>& names);

// Runs `ringlet ARGUMENTS` on each, all at once.
std::vector<RemoteHost::Ending> RunOnHosts(const std::vector<RemoteHost>& hosts,
                                           const std::vector<std::string>& arguments,
                                           const std::stop_token& stop = {});

}  // namespace ringlet::cli
