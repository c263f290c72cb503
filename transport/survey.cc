#include "transport/survey.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/error.h"
#include "core/os/host.h"
#include "core/release_with.h"
#include "transport/beacons.h"
#include "transport/verbs/verbs_ports.h"

namespace ringlet::transport {
namespace {

std::string Dotted(in_addr address) {
  std::array<char, INET_ADDRSTRLEN> text = {};
  return inet_ntop(AF_INET, &address, text.data(), text.size());
}

// Zeros if the interface has gone.
ifreq AskInterface(const Descriptor& any_socket, const Port& port, unsigned long question) {
  ifreq request = {};
  port.interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(any_socket.get(), question, &request) == 0 ? request : ifreq{};
}

// One entry for each IPv4 address of an interface, after one with no address.
std::vector<Port> ListInterfaces(const Descriptor& any_socket) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw Error("Cannot list the interfaces: {}.", ErrnoText(errno));
  const Owned<ifaddrs, freeifaddrs> list(first);
  std::vector<Port> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_PACKET) continue;
    Port port{.interface = entry->ifa_name, .up = (entry->ifa_flags & IFF_RUNNING) != 0};
    port.mtu = AskInterface(any_socket, port, SIOCGIFMTU).ifr_mtu;
    if (family == AF_INET) {
      const auto ipv4 = [](const sockaddr* a) {
        return reinterpret_cast<const sockaddr_in*>(a)->sin_addr;
      };
      port.address = Dotted(ipv4(entry->ifa_addr));
      port.prefix_length = std::popcount(ipv4(entry->ifa_netmask).s_addr);
    }
    interfaces.push_back(std::move(port));
  }
  return interfaces;
}

bool HasInSysfs(const Port& port, const char* entry) {
  std::error_code ignored;
  return exists(std::filesystem::path("/sys/class/net") / port.interface / entry, ignored);
}

// Bridges, tunnels and wireless are what containers, VPNs and laptops bring, and are never cables.
bool IsWired(const Port& port) {
  return !HasInSysfs(port, "bridge") && !HasInSysfs(port, "tun_flags") &&
         !HasInSysfs(port, "wireless");
}

bool CouldBeCable(const Port& port) {
  return !port.address.empty() && !IsLoopback(port.address) && port.prefix_length < 32 &&
         IsWired(port);
}

// Of the main table.
void AddRoutes(std::vector<Subnet>& subnets) {
  constexpr int kShortestPrefix = 8;  // Shorter ones are default routes, or a VPN's halves of one.
  std::ifstream table("/proc/net/route");
  for (std::string line; std::getline(table, line);) {
    std::istringstream row(line);
    std::string interface, other;
    uint32_t address = 0, mask = 0;
    row >> interface >> std::hex >> address >> other >> other >> other >> other >> other >> mask;
    if (row && std::popcount(mask) >= kShortestPrefix)
      subnets.push_back({interface, Dotted({address}), std::popcount(mask), /*route=*/true});
  }
}

int PinnedGidIndex() {
  const char* text = std::getenv("NCCL_IB_GID_INDEX");
  return text == nullptr ? -1 : static_cast<int>(std::strtol(text, nullptr, 10));  // Empty is 0.
}

}  // namespace

Node SurveyNode(Listeners& listeners, RegisteredArena& arena) {
  const Address own = listeners.endpoint().tcp;
  Node node{.name = HostName(),
            .host_id = HostId(),
            .version = Version(),
            .kernel = KernelRelease(),
            .local_name = listeners.endpoint().local_name,
            .management = Port{.address = own.host, .up = true},
            .available_memory_bytes = AvailableMemory(),
            .pinned_gid_index = PinnedGidIndex(),
            .kexec_handover = HasKexecHandoverScratch()};
  rlimit memlock = {};
  if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur != RLIM_INFINITY) {
    node.memlock_bytes = static_cast<int64_t>(memlock.rlim_cur);
  }

  const std::vector<Port> interfaces = ListInterfaces(listeners.sockets().back());
  for (const Port& interface : interfaces) {
    if (interface.address == own.host) node.management = interface;
  }
  node.management.tcp_port = own.port;
  arena.Renew();
  SurveyVerbs(interfaces, arena, node);
  // A machine with RoCE ports is cabled through those.
  if (node.ports.empty()) {
    std::copy_if(interfaces.begin(), interfaces.end(), std::back_inserter(node.ports),
                 [&](const Port& port) {
                   return CouldBeCable(port) && port.interface != node.management.interface;
                 });
  }
  // A worker that was kept to loopback opens no other port, and does the dialling itself.
  for (Port& port : node.ports) {
    if (port.up && !port.address.empty() && !IsLoopback(own.host)) {
      port.tcp_port = listeners.Add(port.address).port;
    }
  }
  return node;
}

void SurveyCables(Node& node, size_t most_ends, const AbortSignal& abort) {
  const Descriptor any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto is_roce = [](const Port& port) { return !port.device.empty(); };
  const bool has_roce = std::ranges::any_of(node.ports, is_roce);
  for (const Port& port : ListInterfaces(any_socket)) {
    if (!port.address.empty()) {
      node.subnets.push_back({port.interface, port.address, port.prefix_length});
      continue;
    }
    const CableEnd end{
        .interface = port.interface,
        .roce = has_roce && std::ranges::count(node.ports, port.interface, &Port::interface) > 0,
        .management = port.interface == node.management.interface,
        .enabled = (AskInterface(any_socket, port, SIOCGIFFLAGS).ifr_flags & IFF_UP) != 0,
        .up = port.up};
    // A member of a bridge or a bond takes no address.
    const bool plain =
        !has_roce && IsWired(port) && !HasInSysfs(port, "master") &&
        AskInterface(any_socket, port, SIOCGIFHWADDR).ifr_hwaddr.sa_family == ARPHRD_ETHER;
    if ((end.roce || end.management || plain) && node.cable_ends.size() < most_ends)
      node.cable_ends.push_back(end);
  }
  AddRoutes(node.subnets);
  ExchangeBeacons(node.cable_ends, abort);
}

}  // namespace ringlet::transport
