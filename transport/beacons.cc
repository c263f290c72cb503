#include "transport/beacons.h"

#include <endian.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "core/error.h"
#include "core/os/host.h"

namespace ringlet::transport {
namespace {

constexpr auto kBeaconTime = std::chrono::seconds(3);
constexpr auto kBeaconPeriod = std::chrono::milliseconds(100);
// A datagram is 8 bytes, most significant first: this mark, then the number.
constexpr uint64_t kBeaconMark = 0x5231;
constexpr int kBeaconBits = 48;  // Any reader of JSON keeps that many.
constexpr uint64_t kBeaconMask = (uint64_t{1} << kBeaconBits) - 1;

// With the interface that it leaves or arrives by. It points into itself.
struct Datagram {
  Datagram() = default;
  Datagram(const Datagram&) = delete;
  Datagram& operator=(const Datagram&) = delete;

  uint64_t payload = 0;
  sockaddr_in6 peer = {.sin6_family = AF_INET6, .sin6_port = htons(kBeaconPort)};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in6_pktinfo))> control = {};
  iovec part = {&payload, sizeof payload};
  msghdr header = {&peer, sizeof peer, &part, 1, control.data(), control.size()};
};

// Empty on failure, with errno set.
Descriptor OpenBeaconSocket() {
  Descriptor udp(socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int option, int value) {
    return setsockopt(udp.get(), level, option, &value, sizeof value) == 0;
  };
  const sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(kBeaconPort)};
  // The workers of one host share the port, and each gets every beacon.
  const bool ready = udp && set(SOL_SOCKET, SO_REUSEADDR, 1) && set(IPPROTO_IPV6, IPV6_V6ONLY, 1) &&
                     set(IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) &&
                     set(IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0) && set(IPPROTO_IP, IP_FREEBIND, 1) &&
                     bind(udp.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0;
  return ready ? std::move(udp) : Descriptor();
}

// NetworkManager leaves an unconfigured interface without even a link-local address. So the
// sender's is made from the number, which IP_FREEBIND allows. Nothing is sent back to it.
bool SendBeacon(const Descriptor& udp, unsigned interface, uint64_t beacon) {
  Datagram datagram;
  datagram.payload = htobe64(kBeaconMark << kBeaconBits | beacon);
  datagram.peer.sin6_addr = {{{0xFF, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}}};
  datagram.peer.sin6_scope_id = interface;
  in6_pktinfo from = {{{{0xFE, 0x80}}}, interface};
  std::memcpy(&from.ipi6_addr.s6_addr[8], &datagram.payload, sizeof datagram.payload);
  const cmsghdr field = {CMSG_LEN(sizeof from), IPPROTO_IPV6, IPV6_PKTINFO};
  std::memcpy(datagram.control.data(), &field, sizeof field);
  std::memcpy(datagram.control.data() + CMSG_LEN(0), &from, sizeof from);
  return sendmsg(udp.get(), &datagram.header, 0) >= 0;
}

void ReceiveBeacon(const Descriptor& udp, const std::map<unsigned, CableEnd*>& ends) {
  Datagram datagram;
  if (recvmsg(udp.get(), &datagram.header, MSG_TRUNC) != sizeof datagram.payload) return;
  const uint64_t payload = be64toh(datagram.payload);
  in6_pktinfo to = {};  // The only control message that was asked for.
  std::memcpy(&to, datagram.control.data() + CMSG_LEN(0), sizeof to);
  const auto end = ends.find(to.ipi6_ifindex);
  if (payload >> kBeaconBits != kBeaconMark || end == ends.end()) return;
  std::vector<uint64_t>& heard = end->second->heard;
  if (heard.size() < kMaxHeard && std::ranges::count(heard, payload & kBeaconMask) == 0)
    heard.push_back(payload & kBeaconMask);
}

}  // namespace

void ExchangeBeacons(std::span<CableEnd> ends, const AbortSignal& abort) {
  const Descriptor udp = OpenBeaconSocket();
  const std::string no_socket = udp ? "" : ErrnoText(errno);
  std::map<unsigned, CableEnd*> live;
  for (CableEnd& end : ends) {
    if (!end.up) continue;
    end.failure = no_socket;
    live[if_nametoindex(end.interface.c_str())] = &end;
  }
  live.erase(0);  // It has just been removed.
  if (!udp) return;
  const uint64_t first_beacon = RandomBits();
  std::array<pollfd, 2> conditions = {pollfd{}, pollfd{udp.get(), POLLIN, 0}};
  for (const TimePoint deadline = Clock::now() + kBeaconTime; Clock::now() < deadline;) {
    for (const auto& [interface, end] : live) {
      if (end->management) continue;
      const uint64_t beacon = (first_beacon + interface) & kBeaconMask;
      if (SendBeacon(udp, interface, beacon)) {
        end->beacon = beacon;
        end->failure.clear();
      } else if (end->beacon == 0) {
        end->failure = ErrnoText(errno);
      }
    }
    const TimePoint next = Clock::now() + kBeaconPeriod;
    while (Clock::now() < next && abort.Sleep(conditions, next)) ReceiveBeacon(udp, live);
  }
}

}  // namespace ringlet::transport
