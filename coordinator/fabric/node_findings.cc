#include <algorithm>

#include <fmt/format.h>

#include "coordinator/fabric/findings.h"
#include "coordinator/fabric/paths.h"
#include "transport/schedule/arena.h"

namespace ringlet::coordinator {
namespace {

constexpr int64_t kLeastHeadroom = kGiB;
constexpr const char* kKexecHandoverFix =
    "Add kho=off to GRUB_CMDLINE_LINUX in /etc/default/grub, run `sudo update-grub`, and reboot.";

class NodeDoctor {
 public:
  NodeDoctor(const transport::FabricReport& report, int index, std::vector<Finding>& findings)
      : report_(report), index_(index), node_(report.nodes[index]), findings_(findings) {}

  void Run() {
    CheckMachine();
    CheckRegistration();
    for (const transport::Port& port : node_.ports) {
      if (!CheckState(port)) continue;
      CheckSubnet(port);
      if (!port.device.empty()) CheckGid(port);
    }
  }

 private:
  Finding& Add(std::string code, const transport::Port* port, std::string expected,
               std::string found, std::string fix) {
    return findings_.emplace_back(Finding{std::move(code), NodeName(report_, index_),
                                          port != nullptr ? NameOf(*port) : "", "",
                                          std::move(expected), std::move(found), std::move(fix)});
  }

  void CheckMachine() {
    if (!node_.hidden_devices.empty()) {
      Add("device-hidden", nullptr,
          fmt::format("access to {}", fmt::join(node_.hidden_devices, ", ")),
          "no way for the worker to open it",
          "Install ibverbs-providers. In a container, add --device /dev/infiniband.");
    }
    if (node_.available_memory_bytes < kLeastHeadroom) {
      Add("low-memory", nullptr, fmt::format("at least {} available", FormatBytes(kLeastHeadroom)),
          FormatBytes(node_.available_memory_bytes),
          "Stop what holds the memory: a node with unified memory can freeze when it runs out.");
    }
    if (node_.driver_pools_memory) {
      Add("driver-pools", nullptr, "that memory which CUDA frees is available again",
          "that NVIDIA's driver keeps it, so a worker that loads again may be refused",
          kDriverPoolsFix);
    }
    const transport::Node& first = report_.nodes.front();
    if (node_.version != first.version) {
      Add("version-mismatch", nullptr,
          fmt::format("Ringlet {}, as on {}", first.version, first.name), node_.version,
          "Install the same version on every node.");
    }
  }

  void CheckRegistration() {
    const bool has_roce = std::ranges::any_of(
        node_.ports, [](const transport::Port& port) { return !port.device.empty(); });
    if (node_.kexec_handover && has_roce) {
      Add("kexec-handover", nullptr, "memory that a NIC can always register",
          fmt::format("that kernel {} keeps some for kexec handover (CmaFree is above CmaTotal)",
                      node_.kernel),
          kKexecHandoverFix);
    }
    // Every device pins the arena for itself.
    const int64_t pinned =
        transport::Arena::kBytes *
        std::count_if(node_.ports.begin(), node_.ports.end(),
                      [](const transport::Port& port) { return port.up && port.gid_index >= 0; });
    const bool memlock_is_low = node_.memlock_bytes >= 0 && node_.memlock_bytes < pinned;
    for (const transport::Port& port : node_.ports) {
      if (port.registration_error.empty() || memlock_is_low || !port.up) continue;
      Add("registration-failed", &port, "that memory can be registered, as memlock allows it",
          fmt::format("{}, with firmware {} and kernel {}", port.registration_error, port.firmware,
                      node_.kernel),
          node_.kexec_handover ? kKexecHandoverFix
                               : "Update the firmware, then power the node off and on.");
    }
    if (memlock_is_low) {
      // A privileged process is not held to the limit.
      const bool unaffected =
          std::all_of(node_.ports.begin(), node_.ports.end(),
                      [](const transport::Port& port) { return port.registration_error.empty(); });
      Add("low-memlock", nullptr,
          fmt::format("a memlock limit of at least {}", FormatBytes(pinned)),
          FormatBytes(node_.memlock_bytes),
          "Run `ulimit -l unlimited`; under systemd set LimitMEMLOCK=infinity, and in a container "
          "--ulimit memlock=-1.")
          .harmless = unaffected && node_.memlock_bytes < transport::Arena::kBytes;
    }
  }

  // Returns whether the port is up and has an address. One that has neither is simply not in use.
  bool CheckState(const transport::Port& port) {
    if (!port.up && !port.address.empty()) {
      Add("port-down", &port, fmt::format("a live link at {}", AddressOf(port)), "the port down",
          fmt::format("Reseat or replace the cable, and run `ip link set {} up` here and likewise "
                      "at the other end.",
                      port.interface));
    }
    if (port.up && port.address.empty()) {
      Add("no-address", &port, "an IPv4 address, so that this rail is used",
          "a live link without one",
          "Give both ends an address in a subnet of their own. Use netplan, so that it survives a "
          "reboot.");
    }
    return port.up && !port.address.empty();
  }

  void CheckSubnet(const transport::Port& port) {
    for (const transport::Port* earlier = node_.ports.data(); earlier != &port; ++earlier) {
      if (!SubnetsOverlap(*earlier, port)) continue;
      Add("shared-subnet", &port, "a subnet of its own",
          fmt::format("{}, which overlaps {} on {}", AddressOf(port), AddressOf(*earlier),
                      NameOf(*earlier)),
          "Give each rail of each cable its own subnet, or the kernel will route by the wrong "
          "port.");
    }
    const transport::Port& management = node_.management;
    if (port.interface != management.interface && SubnetsOverlap(port, management)) {
      Add("management-overlap", &port, "a subnet apart from the management network",
          fmt::format("{}, which overlaps {} on {}", AddressOf(port), AddressOf(management),
                      management.interface),
          "Move the cable to a subnet that nothing else uses.");
    }

    int other_hosts = 0;
    int neighbours = 0;
    for (int other = 0; other < std::ssize(report_.nodes); ++other) {
      if (SameHost(report_, index_, other)) continue;
      const std::vector<transport::Port>& ports = report_.nodes[other].ports;
      ++other_hosts;
      neighbours += std::any_of(ports.begin(), ports.end(),
                                [&](const transport::Port& p) { return ShareSubnet(port, p); });
    }
    if (other_hosts > 0 && neighbours == 0) {
      Add("no-neighbour", &port, fmt::format("another node in the subnet of {}", AddressOf(port)),
          "none",
          "Start a worker on the node at the other end, or correct the address of either end.")
          .harmless = port.device.empty();  // A plain interface may lead to some other network.
    }
    if (port.interface == management.interface && neighbours > 0 && neighbours < other_hosts) {
      Add("management-on-cable", &port, "a management address that every node can reach",
          fmt::format("{}, on a cable that reaches {} of the {} others", port.address, neighbours,
                      other_hosts),
          "Give --join the coordinator's address on the management network.");
    }
  }

  void CheckGid(const transport::Port& port) {
    if (port.gid_index < 0) {
      Add("no-gid", &port, fmt::format("a RoCE v2 GID for {}", port.address), "none",
          fmt::format("Run `ip link set {0} down` and `ip link set {0} up`, and check that RoCE is "
                      "enabled.",
                      port.interface));
      return;
    }
    if (node_.pinned_gid_index >= 0 && node_.pinned_gid_index != port.gid_index) {
      Add("pinned-gid", &port,
          fmt::format("the GID at index {}, as NCCL_IB_GID_INDEX says", node_.pinned_gid_index),
          fmt::format("it at index {}", port.gid_index), "Unset NCCL_IB_GID_INDEX.");
    }
    if (port.first_free_gid_index >= 0 && port.first_free_gid_index < port.gid_index) {
      Add("gid-moved", &port, fmt::format("the GID at index {}", port.first_free_gid_index),
          fmt::format("a hole there, and the GID at index {}", port.gid_index),
          "None for Ringlet, which looks the index up each time. Do not pin it in other programs.")
          .harmless = true;
    }
  }

  const transport::FabricReport& report_;
  int index_;
  const transport::Node& node_;
  std::vector<Finding>& findings_;
};

}  // namespace

void DiagnoseNode(const transport::FabricReport& report, int node, std::vector<Finding>& findings) {
  NodeDoctor(report, node, findings).Run();
}

}  // namespace ringlet::coordinator
