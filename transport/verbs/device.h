#pragma once

#include <infiniband/verbs.h>

#include <optional>
#include <string>
#include <vector>

#include "core/release_with.h"
#include "transport/schedule/arena.h"

namespace ringlet::transport {

inline constexpr const char* kSysfsDevices = "/sys/class/infiniband";

// The devices that this process can open. None if the kernel has no RDMA support.
std::vector<std::string> ListVerbsDevices();

// The library's own function is static, so no member's type may name it.
inline void ReleaseThreadDomain(ibv_td* domain) { ibv_dealloc_td(domain); }

// One RDMA device. Failures throw Error, worded to follow a colon.
class VerbsDevice {
 public:
  explicit VerbsDevice(std::string name);

  const std::string& name() const { return name_; }
  ibv_context* context() const { return context_.get(); }
  // For queue pairs. Where the driver allows it, it promises a single thread and so spares a lock.
  ibv_pd* queue_domain() const { return parent_ ? parent_.get() : domain_.get(); }

  // Empty unless the device is software on top of an interface.
  std::string ParentInterface() const;
  bool IsSoftware() const { return !ParentInterface().empty(); }

  ibv_device_attr Attributes() const;
  ibv_port_attr PortAttributes(int port) const;
  // The entries in use, by rising index.
  std::vector<ibv_gid_entry> Gids(int port) const;
  // The RoCE v2 entry for an IPv4 address. Indexes move after link events, so look it up each time.
  std::optional<ibv_gid_entry> FindGid(int port, const std::string& address) const;

  // Lets the device read the arena, and peers write to it. Writes stay in order.
  void Register(Arena arena);
  const ibv_mr& region() const { return *region_; }

  // Readable when the device has events. Taking them counts them, and notes a fatal one.
  int event_descriptor() const { return context_->async_fd; }
  void TakeEvents();
  int64_t events() const { return events_; }
  const std::optional<std::string>& fault() const { return fault_; }

 private:
  std::string name_;
  // Destroyed bottom up.
  Owned<ibv_context, ibv_close_device> context_;
  Owned<ibv_pd, ibv_dealloc_pd> domain_;
  Owned<ibv_td, ReleaseThreadDomain> thread_;
  Owned<ibv_pd, ibv_dealloc_pd> parent_;
  Owned<ibv_mr, ibv_dereg_mr> region_;
  int64_t events_ = 0;
  std::optional<std::string> fault_;
};

// The bytes that a path MTU stands for.
constexpr int BytesOf(ibv_mtu mtu) { return 128 << mtu; }

}  // namespace ringlet::transport
