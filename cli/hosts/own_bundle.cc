#include "cli/hosts/own_bundle.h"

#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "core/error.h"
#include "core/units.h"
#include "model/checkpoint/checksum.h"

namespace ringlet::cli {
namespace {

// An upgrade may have put another version at the program's path.
std::string OwnProgram() { return fmt::format("/proc/{}/exe", getpid()); }

bool StartsWithAny(std::string_view name, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

const std::string& OwnDigest() {
  static const std::string kDigest = [] {
    const InputFile program(OwnProgram());
    model::Checksum checksum = model::Checksum::Sha256();
    std::string chunk;
    for (int64_t done = 0; done < program.size(); done += std::ssize(chunk)) {
      chunk.resize(std::min(kMiB, program.size() - done));
      program.ReadAt(done, std::as_writable_bytes(std::span(chunk)));
      checksum.Add(chunk);
    }
    return checksum.Finish();
  }();
  return kDigest;
}

// deploy/archive.sh sorts the libraries in the same way.
OwnBundle::OwnBundle() {
  const std::filesystem::path& root = links_.path();
  create_directories(root / "lib/verbs");
  std::filesystem::create_symlink(OwnProgram(), root / "ringlet");
  Child loader({.arguments = {OwnProgram()}, .environment = {"LD_TRACE_LOADED_OBJECTS=1"}});
  if (loader.Wait(std::chrono::seconds(30)) != 0)
    throw Error("Cannot list this program's libraries. {}", loader.last_error_line());
  std::istringstream lines(loader.output());
  for (std::string line; std::getline(lines, line);) {  // "\tNAME => PATH (ADDRESS)"
    const size_t arrow = line.find(" => /");
    if (arrow == std::string::npos) continue;
    const std::string name = line.substr(1, arrow - 1);
    if (StartsWithAny(name, {"/", "libc.so.", "libm.so.", "libdl.so.", "librt.so.",
                             "libpthread.so.", "libresolv.so."}))
      continue;
    const char* folder = StartsWithAny(name, {"libibverbs.", "libnl-"}) ? "lib/verbs" : "lib";
    std::filesystem::create_symlink(line.substr(arrow + 4, line.rfind(" (") - arrow - 4),
                                    root / folder / name);
  }
  tar_.emplace(Child::Options{.arguments = {"tar", "-C", root, "-chf", "-", "ringlet", "lib"},
                              .environment = {"LD_LIBRARY_PATH", "TAR_OPTIONS"}});
}

}  // namespace ringlet::cli
