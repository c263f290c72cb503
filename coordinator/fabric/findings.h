#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "coordinator/fabric/topology.h"

namespace ringlet::coordinator {

// Something that is wrong with the cabling or its settings.
struct Finding {
  std::string code;  // Stable, for scripts.
  std::string node;
  std::string port;  // Empty if it concerns the whole node; likewise the peer.
  std::string peer;
  std::string expected;
  std::string found;
  std::string fix;
  bool harmless = false;  // To Ringlet, though it may trouble other programs.

  std::string ToString() const;
};

// As `doctor --json` and /status give it. The library finds this by its name.
void to_json(nlohmann::ordered_json& json, const Finding& finding);

inline constexpr const char* kDriverPoolsFix =
    "Run `echo 2 | sudo tee /proc/sys/vm/drop_caches` to get it back. To stop that for good, put "
    "`options nvidia NVreg_EnableSystemMemoryPools=0` in /etc/modprobe.d/ringlet.conf, run `sudo "
    "update-initramfs -u`, and reboot.";

// All that is wrong, at once.
std::vector<Finding> Diagnose(const transport::FabricReport& report, const Topology& topology);

// The two halves of Diagnose: what shows on one node, and what shows between nodes.
void DiagnoseNode(const transport::FabricReport& report, int node, std::vector<Finding>& findings);
void DiagnoseLinks(const transport::FabricReport& report, const Topology& topology,
                   std::vector<Finding>& findings);

// A report with all that follows from it.
struct FabricVerdict {
  explicit FabricVerdict(transport::FabricReport facts)
      : report(std::move(facts)),
        topology(DeriveTopology(report)),
        findings(Diagnose(report, topology)) {}

  transport::FabricReport report;
  Topology topology;
  std::vector<Finding> findings;
};

}  // namespace ringlet::coordinator
