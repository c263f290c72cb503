#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "transport/wiring.h"

// What is known of the cabling: facts and measurements, with no judgement. `ringlet doctor --json`
// saves these, so fields are only ever added.
namespace ringlet::transport {

// A network interface, with the RDMA device behind it if there is one.
struct Port {
  std::string interface;
  std::string address;  // Empty if it has none. IPv4, except that management may use IPv6.
  int prefix_length = 0;
  bool up = false;
  int mtu = 0;
  int tcp_port = 0;  // Where the worker listens on this address; 0 if it does not.

  std::string device;
  int device_port = 1;
  bool software = false;  // Soft-RoCE, whose nominal speed means nothing.
  double bits_per_second = 0;
  int rdma_mtu = 0;
  int gid_index = -1;             // Of the address's RoCE v2 GID; -1 if there is none.
  int first_free_gid_index = -1;  // Below gid_index, it shows that the GID has moved.
  std::string firmware;
  std::string registration_error;  // From registering the worker's arena with the device.
};

inline constexpr int kBeaconPort = 50051;  // UDP.
inline constexpr size_t kMaxHeard = 1024;

// An interface that a cable could be plugged into, whether or not it has an address.
struct CableEnd {
  std::string interface;
  bool roce = false;
  bool management = false;
  bool enabled = false;         // As by `ip link set up`.
  bool up = false;              // It has a link too.
  uint64_t beacon = 0;          // The random number that it sent. 0 if it sent none.
  std::vector<uint64_t> heard;  // The numbers that it received, at most kMaxHeard.
  std::string failure;          // Why it could not send.
};

// An IPv4 address of an interface, or a route through it.
struct Subnet {
  std::string interface;
  std::string address;
  int prefix_length = 0;
  bool route = false;
};

// One worker's view of its machine.
struct Node {
  std::string name;
  std::string host_id;
  std::string version;
  std::string kernel;
  std::string local_name;  // Of its socket for peers on the same host.
  Port management;         // On the way to the coordinator.
  std::vector<Port> ports;
  std::vector<std::string>
      hidden_devices;          // The kernel has them, and this process cannot open them.
  int64_t memlock_bytes = -1;  // -1: no limit.
  int64_t available_memory_bytes = 0;
  int pinned_gid_index = -1;         // From NCCL_IB_GID_INDEX.
  bool kexec_handover = false;       // See HasKexecHandoverScratch.
  bool driver_pools_memory = false;  // Its GPU has unified memory, and see DriverPoolsMemory.
  std::vector<CableEnd> cable_ends;  // These two are empty but for `doctor --suggest`.
  std::vector<Subnet> subnets;
};

// What one end of a probe saw.
struct Measurement {
  std::string failure;  // Empty if every byte arrived intact.
  double latency_seconds = 0;
  double bytes_per_second = 0;  // Each way, with both ways busy.
  int64_t receive_errors = 0;   // Counted by the interface meanwhile.
  bool wrong_bytes = false;     // The failure is a flag that came without the bytes that were sent.
};

// Real transfers between two nodes, over one path and one transport.
struct Probe {
  static constexpr int kManagement = -1;

  int a = 0;  // Nodes, by index; a < b.
  int b = 0;
  Transport transport = Transport::kTcp;
  int port_a = kManagement;  // By index in the node's ports.
  int port_b = kManagement;
  Measurement measured;
};

struct FabricReport {
  std::optional<Transport> wanted;  // Unset: the best that works, link by link.
  std::vector<Node> nodes;
  std::vector<Probe> probes;
};

}  // namespace ringlet::transport
