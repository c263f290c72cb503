#include "transport/verbs/verbs_ports.h"

#include <net/if.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>

#include "core/error.h"
#include "transport/verbs/device.h"

namespace ringlet::transport {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

// Several interfaces, such as VLANs, can sit on one port: the one with a usable address counts. A
// port that is down may have no GID to tell by.
Port InterfaceOf(const VerbsDevice& device, int port, const std::vector<Port>& interfaces) {
  std::vector<std::string> names;
  for (const ibv_gid_entry& entry : device.Gids(port)) {
    std::array<char, IF_NAMESIZE> name = {};
    if (if_indextoname(entry.ndev_ifindex, name.data()) != nullptr) names.emplace_back(name.data());
  }
  const std::vector<std::string> physical =
      NamesIn(fs::path(kSysfsDevices) / device.name() / "device/net");
  names.push_back(port <= std::ssize(physical) ? physical[port - 1] : device.ParentInterface());

  Port found{.interface = names.front()};
  for (const Port& interface : interfaces) {
    if (std::find(names.begin(), names.end(), interface.interface) == names.end()) continue;
    if (device.FindGid(port, interface.address)) return interface;
    if (found.address.empty()) found = interface;
  }
  return found;
}

// Both fields have one bit set, which picks from the lists in the InfiniBand specification.
double NominalBitsPerSecond(const ibv_port_attr& port) {
  constexpr std::array<double, 9> kLanes = {1, 4, 8, 12, 2};
  constexpr std::array<double, 9> kGigabits = {2.5, 5, 10, 10, 14, 25, 50, 100};
  return kLanes[std::countr_zero(port.active_width)] *
         kGigabits[std::countr_zero(port.active_speed)] * 1e9;
}

void AddPorts(const VerbsDevice& device, const std::vector<Port>& interfaces,
              RegisteredArena& arena, Node& node) {
  const ibv_device_attr attributes = device.Attributes();
  for (int number = 1; number <= attributes.phys_port_cnt; ++number) {
    const ibv_port_attr state = device.PortAttributes(number);
    if (state.link_layer != IBV_LINK_LAYER_ETHERNET) continue;
    Port port = InterfaceOf(device, number, interfaces);
    port.up = state.state == IBV_PORT_ACTIVE;
    port.device = device.name();
    port.device_port = number;
    port.software = device.IsSoftware();
    port.bits_per_second = NominalBitsPerSecond(state);
    port.rdma_mtu = BytesOf(state.active_mtu);
    if (const auto gid = device.FindGid(number, port.address)) {
      port.gid_index = static_cast<int>(gid->gid_index);
    }
    port.first_free_gid_index = 0;
    for (const ibv_gid_entry& entry : device.Gids(number)) {
      if (static_cast<int>(entry.gid_index) == port.first_free_gid_index)
        ++port.first_free_gid_index;
    }
    port.firmware = attributes.fw_ver;
    try {
      // Each device counts against the memlock limit, so those that are not in use are left out.
      if (port.up && port.gid_index >= 0) arena.RegisterWith(device.name());
    } catch (const Error& error) {
      port.registration_error = error.what();
    }
    node.ports.push_back(std::move(port));
  }
}

}  // namespace

void SurveyVerbs(const std::vector<Port>& interfaces, RegisteredArena& arena, Node& node) {
  std::vector<std::string> names = ListVerbsDevices();
  if (names.empty()) node.hidden_devices = NamesIn(kSysfsDevices);
  std::sort(names.begin(), names.end());
  for (const std::string& name : names) {
    try {
      AddPorts(VerbsDevice(name), interfaces, arena, node);
    } catch (const Error&) {
      node.hidden_devices.push_back(name);
    }
  }
}

}  // namespace ringlet::transport
