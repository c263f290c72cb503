#include "transport/verbs/device.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <span>

#include "core/error.h"

namespace ringlet::transport {
namespace {

// Calls visit(device) for each. With no RDMA support the list is null rather than empty.
template <class Visit>
void ForEachDevice(const Visit& visit) {
  int count = 0;
  const Owned<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) visit(device);
}

}  // namespace

std::vector<std::string> ListVerbsDevices() {
  std::vector<std::string> names;
  ForEachDevice([&](ibv_device* device) { names.emplace_back(ibv_get_device_name(device)); });
  return names;
}

VerbsDevice::VerbsDevice(std::string name) : name_(std::move(name)) {
  int error = ENODEV;
  ForEachDevice([&](ibv_device* device) {
    if (name_ != ibv_get_device_name(device)) return;
    context_.reset(ibv_open_device(device));
    if (context_) domain_.reset(ibv_alloc_pd(context_.get()));
    error = errno;
  });
  if (!domain_) throw Error("cannot open {} ({})", name_, ErrnoText(error));
  fcntl(event_descriptor(), F_SETFL, O_NONBLOCK);

  ibv_td_init_attr thread = {};
  thread_.reset(ibv_alloc_td(context_.get(), &thread));
  ibv_parent_domain_init_attr parent = {.pd = domain_.get(), .td = thread_.get()};
  if (thread_) parent_.reset(ibv_alloc_parent_domain(context_.get(), &parent));
}

std::string VerbsDevice::ParentInterface() const {
  std::string interface;
  std::ifstream(fmt::format("{}/{}/parent", kSysfsDevices, name_)) >> interface;
  return interface;
}

ibv_device_attr VerbsDevice::Attributes() const {
  ibv_device_attr attributes = {};
  if (const int error = ibv_query_device(context(), &attributes)) {
    throw Error("cannot query {} ({})", name_, ErrnoText(error));
  }
  return attributes;
}

ibv_port_attr VerbsDevice::PortAttributes(int port) const {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the query fills it in.
  ibv_port_attr attributes = {};
  if (const int error = ibv_query_port(context(), port, &attributes)) {
    throw Error("cannot query port {} of {} ({})", port, name_, ErrnoText(error));
  }
  return attributes;
}

std::vector<ibv_gid_entry> VerbsDevice::Gids(int port) const {
  size_t capacity = 0;
  for (int p = Attributes().phys_port_cnt; p >= 1; --p) capacity += PortAttributes(p).gid_tbl_len;
  std::vector<ibv_gid_entry> entries(capacity);
  const ssize_t count = ibv_query_gid_table(context(), entries.data(), entries.size(), 0);
  if (count < 0) {
    throw Error("cannot read the GIDs of {} ({})", name_, ErrnoText(static_cast<int>(-count)));
  }
  entries.resize(count);
  std::erase_if(entries,
                [&](const ibv_gid_entry& e) { return static_cast<int>(e.port_num) != port; });
  return entries;
}

std::optional<ibv_gid_entry> VerbsDevice::FindGid(int port, const std::string& address) const {
  ibv_gid wanted = {};
  if (inet_pton(AF_INET6, ("::ffff:" + address).c_str(), wanted.raw) != 1) return std::nullopt;
  for (const ibv_gid_entry& entry : Gids(port)) {
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
        std::memcmp(entry.gid.raw, wanted.raw, sizeof wanted.raw) == 0) {
      return entry;
    }
  }
  return std::nullopt;
}

void VerbsDevice::Register(Arena arena) {
  // No IBV_ACCESS_RELAXED_ORDERING: it would let a flag overtake its bytes.
  region_.reset(ibv_reg_mr(domain_.get(), arena.At(0), Arena::kBytes,
                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
  if (!region_) {
    throw Error("cannot register {} with {} ({})", FormatBytes(Arena::kBytes), name_,
                ErrnoText(errno));
  }
}

void VerbsDevice::TakeEvents() {
  for (ibv_async_event event; ibv_get_async_event(context(), &event) == 0;) {
    const ibv_event_type type = event.event_type;
    ibv_ack_async_event(&event);
    // Each queue pair checks its own port, GID and state, since a device may serve several links.
    if (!fault_ && (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR)) {
      fault_ = fmt::format("{} reports: {}", name_, ibv_event_type_str(type));
    }
    ++events_;
  }
}

}  // namespace ringlet::transport
