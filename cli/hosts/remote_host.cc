#include "cli/hosts/remote_host.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdio>
#include <future>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "cli/hosts/own_bundle.h"
#include "core/error.h"
#include "core/extent.h"
#include "core/log.h"

namespace ringlet::cli {
namespace {

constexpr int kSshFailure = 255;
constexpr auto kTimeToAnswer = std::chrono::seconds(30);
constexpr auto kTimeToCopy = std::chrono::minutes(10);
constexpr auto kTimeToStopRemotely = std::chrono::seconds(8);

// For `sh`, inside single quotes that any login shell reads alike. So they have no single quote,
// backslash, exclamation mark or newline. $p is this program's folder there.
constexpr const char* kProbeScript =
    R"sh(if [ -x "$p/ringlet" ]; then touch "$p"; has=copied; )sh"
    R"sh(else has=$(sha256sum 2>/dev/null <"$(command -v ringlet || echo /dev/null)"); fi; )sh"
    R"sh(echo; echo "$mark $(uname -m) ${SSH_CONNECTION%% *} $has")sh";
// Of earlier programs, it keeps the three that were used last.
constexpr const char* kInstallScript =
    R"sh(set -e; mkdir -p "$p.$$"; cd "$p.$$/.."; )sh"
    R"sh(if tar -xmof - -C "$p.$$"; then [ -x "$p/ringlet" ] || { rm -rf "$p"; mv -T "$p.$$" "$p"; }; fi; )sh"
    R"sh(rm -rf "$p.$$"; ls -t | grep "^[0-9a-f.]*$" | tail -n +5 | xargs rm -rf; [ -x "$p/ringlet" ])sh";
// A NIC's provider works only with the libibverbs that it was installed with.
constexpr const char* kRunScript =
    R"sh(echo; echo "$mark"; [ -x "$p/ringlet" ] || exec ringlet node; v=; )sh"
    R"sh(/sbin/ldconfig -p 2>/dev/null | grep -q "libibverbs.so.1 " || v=:$p/lib/verbs; )sh"
    R"sh(export LD_LIBRARY_PATH="$p/lib$v${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; exec "$p/ringlet" node)sh";

// A login script may print something first.
constexpr std::string_view kOutputMark = "ringlet-output";

std::string AfterMark(const std::string& output) {
  const size_t mark = output.find(fmt::format("\n{}", kOutputMark));
  return mark == std::string::npos
             ? ""
             : output.substr(std::min(output.size(), mark + kOutputMark.size() + 2));
}

// ssh itself puts the name into a ProxyCommand, for a shell.
bool IsHostName(std::string_view name) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("._-@:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= 255 && std::ranges::all_of(name, plain) &&
         name.front() != '-' && name.find("@-") == std::string_view::npos;
}

std::string OwnArchitecture() {
  utsname system = {};
  uname(&system);
  return system.machine;
}

}  // namespace

RemoteHost::RemoteHost(std::string name) : name_(std::move(name)) {
  if (IsHostName(name_)) return;
  throw InputError(
      "--hosts takes names or addresses, with or without user@, and '{:.80}' is neither. Put "
      "anything else into ~/.ssh/config.",
      name_);
}

Child::Options RemoteHost::Ssh(const std::string& script) const {
  std::vector<std::string> arguments = {"ssh", "-T", "-x"};
  // It uses a master connection that the user has opened, and leaves none of its own behind.
  for (const char* option :
       {"BatchMode=yes", "ControlMaster=no", "ClearAllForwardings=yes", "RemoteCommand=none",
        "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=3"})
    arguments.insert(arguments.end(), {"-o", option});
  const std::string command = fmt::format(
      R"(exec sh -c 'mark={}; p=${{XDG_CACHE_HOME:-$HOME/.cache}}/ringlet/programs/{:.16}; {}')",
      kOutputMark, OwnDigest(), script);
  arguments.insert(arguments.end(), {"--", name_, command});
  // A bundle's libraries are not those that ssh was built with.
  return {.arguments = std::move(arguments), .environment = {"LD_LIBRARY_PATH"}};
}

std::string RemoteHost::Explain(int status, const Child& ssh) const {
  std::string said = ssh.last_error_line();
  if (said.starts_with("ringlet: ")) said.erase(0, said.find(' ') + 1);
  if (said.empty()) said = fmt::format("It ended with status {}", status);
  if (!said.ends_with('.')) said += '.';
  if (status != kSshFailure) return fmt::format("On {}: {}", name_, said);
  const auto says = [&](const char* words) { return said.find(words) != std::string::npos; };
  return fmt::format(
      "Cannot reach {} over ssh: {} {}", name_, said,
      says("Permission denied")
          ? fmt::format("Run `ssh-copy-id {}`, or `ssh-add` for a key with a passphrase.", name_)
      : says("Host key") ? fmt::format("Run `ssh {}` once, and check its key.", name_)
                         : fmt::format("Check that `ssh {}` works.", name_));
}

std::string RemoteHost::Await(Child& ssh, Duration limit, const std::stop_token& stop) const {
  for (const TimePoint end = Clock::now() + limit; Clock::now() < end && !stop.stop_requested();) {
    const std::optional<int> status = ssh.Wait(kNodeBeatPeriod);
    if (status == 0) return AfterMark(ssh.output());
    if (status) throw Error("{}", Explain(*status, ssh));
  }
  throw Error("{} has not answered over ssh in {:g} s.", name_, ToSeconds(limit));
}

void RemoteHost::Prepare(const std::stop_token& stop) {
  Child probe(Ssh(kProbeScript));
  probe.CloseInput();
  std::string architecture, program;
  std::istringstream(Await(probe, kTimeToAnswer, stop)) >> architecture >> own_address_ >> program;
  if (!IsHostName(own_address_.substr(0, own_address_.find('%'))) || !IsHostName(architecture))
    throw Error("{} does not run commands over ssh as usual. Check its login shell.", name_);
  if (architecture != OwnArchitecture()) {
    throw InputError("{} is {}, and this machine {}. A ring needs one kind of processor.", name_,
                     architecture, OwnArchitecture());
  }
  if (program == "copied" || program == OwnDigest()) return;
  LogInfo("Copying this program to {}.", name_);
  OwnBundle bundle;
  Child::Options options = Ssh(kInstallScript);
  options.input = bundle.TakeArchive();
  std::string first_error;
  options.on_error_line = [&](const std::string& line) {
    if (first_error.empty()) first_error = line;
  };
  Child install(std::move(options));
  try {
    Await(install, kTimeToCopy, stop);
  } catch (const Error& error) {
    throw Error("The program could not be copied ({}). {}", first_error, error.what());
  }
}

RemoteHost::Ending RemoteHost::Run(const NodeOrder& order, const std::function<NodeBeat()>& beat,
                                   const std::stop_token& stop) const {
  Child::Options options = Ssh(kRunScript);
  options.on_error_line = [this](const std::string& line) {
    std::fputs(fmt::format("[{}] {}\n", name_, line).c_str(), stderr);
  };
  Child ssh(std::move(options));
  ssh.Send(ToLine(order));
  while (!stop.stop_requested()) {
    if (const std::optional<int> status = ssh.Wait(kNodeBeatPeriod))
      return {*status, AfterMark(ssh.output()), Explain(*status, ssh)};
    ssh.Send(ToLine(beat()));
  }
  ssh.CloseInput();
  ssh.Wait(kTimeToStopRemotely);
  return {};
}

std::vector<RemoteHost> PrepareHosts(const std::vector<std::string>& names) {
  if (std::ssize(names) >= kMaxRanks)
    throw InputError("--hosts takes at most {} names.", kMaxRanks - 1);
  std::vector<RemoteHost> hosts;
  for (std::set<std::string> seen; const std::string& name : names) {
    hosts.emplace_back(name);
    if (!seen.insert(name).second)
      throw InputError("--hosts has {} twice. For more workers on each, raise --workers.", name);
  }
  std::vector<std::future<void>> preparing;
  preparing.reserve(hosts.size());
  for (RemoteHost& host : hosts)
    preparing.push_back(std::async(std::launch::async, [&host] { host.Prepare(); }));
  std::vector<std::string> failures;
  for (std::future<void>& each : preparing) {
    try {
      each.get();
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  if (!failures.empty()) throw Error("{}", fmt::join(failures, " "));
  return hosts;
}

std::vector<RemoteHost::Ending> RunOnHosts(const std::vector<RemoteHost>& hosts,
                                           const std::vector<std::string>& arguments,
                                           const std::stop_token& stop) {
  std::vector<std::future<RemoteHost::Ending>> running;
  running.reserve(hosts.size());
  for (const RemoteHost& host : hosts) {
    running.push_back(std::async(std::launch::async, [&] {
      return host.Run({.arguments = arguments}, [] { return NodeBeat(); }, stop);
    }));
  }
  std::vector<RemoteHost::Ending> endings;
  endings.reserve(hosts.size());
  for (auto& each : running) endings.push_back(each.get());
  return endings;
}

}  // namespace ringlet::cli
