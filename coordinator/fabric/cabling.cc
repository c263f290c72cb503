#include "coordinator/fabric/cabling.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "coordinator/fabric/paths.h"
#include "core/error.h"

namespace ringlet::coordinator {
namespace {

// Items that have been joined have the same group, which is the lowest of them.
class Groups {
 public:
  explicit Groups(size_t items) : groups_(items) { std::iota(groups_.begin(), groups_.end(), 0); }

  size_t Of(size_t item) const { return groups_[item]; }
  void Join(size_t a, size_t b) {
    const auto [kept, merged] = std::minmax({Of(a), Of(b)});
    if (kept != merged) std::ranges::replace(groups_, merged, kept);
  }

 private:
  std::vector<size_t> groups_;
};

// A Spark's enp1s0 then comes before its enP2p1s0, as on the PCIe bus.
std::string WithoutCase(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return name;
}

// It is written into files and commands, so it must need no quotes.
bool IsPlainName(const std::string& name) {
  const auto plain = [](uint8_t c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && plain(name[0]) &&
         std::ranges::all_of(name, [&](uint8_t c) { return plain(c) || c == '-' || c == '.'; });
}

class CableTracer {
 public:
  explicit CableTracer(const transport::FabricReport& report)
      : report_(report), reached_(report.nodes.size()), cables_(report.nodes.size()) {
    for (int node = 0; node < std::ssize(report.nodes); ++node) {
      if (std::ranges::none_of(hosts_, [&](int host) { return SameHost(report, host, node); }))
        hosts_.push_back(node);
    }
    std::ranges::sort(hosts_, {}, [&](int node) { return NodeName(report, node); });
    for (const int node : hosts_) {
      const auto first = std::ssize(ends_);
      for (const transport::CableEnd& end : report.nodes[node].cable_ends)
        ends_.push_back({node, &end});
      std::ranges::stable_sort(ends_.begin() + first, ends_.end(), {},
                               [](const End& end) { return WithoutCase(end.facts->interface); });
    }
  }

  TracedCables Run() && {
    if (hosts_.size() < 2) {
      throw InputError(
          "--suggest needs a worker on each of the ring's machines, and there is only {}. Give "
          "--workers, and start them.",
          report_.nodes.front().name);
    }
    if (ends_.empty()) {
      throw InputError(
          "The report does not say which port is cabled to which. Save one with `ringlet doctor "
          "--suggest --json`.");
    }
    for (const Wire& wire : Wires()) Judge(wire);
    CheckReach();
    if (!cabling_.doubts.empty()) cabling_.rails.clear();
    return std::move(cabling_);
  }

 private:
  struct End {
    int node;
    const transport::CableEnd* facts;
  };
  // All that hear each other. Both of a Spark port's interfaces are on its cable.
  using Wire = std::vector<End>;

  // A beacon that got through one way proves the wire. Unknown ones are another ring's.
  std::vector<Wire> Wires() const {
    std::map<uint64_t, size_t> senders;
    for (size_t i = 0; i < ends_.size(); ++i) senders[ends_[i].facts->beacon] = i;
    senders.erase(0);
    Groups groups(ends_.size());
    for (size_t i = 0; i < ends_.size(); ++i) {
      for (const uint64_t beacon : ends_[i].facts->heard) {
        if (const auto sender = senders.find(beacon); sender != senders.end())
          groups.Join(i, sender->second);
      }
    }
    std::vector<Wire> wires(ends_.size());
    for (size_t i = 0; i < ends_.size(); ++i) wires[groups.Of(i)].push_back(ends_[i]);
    return wires;
  }

  std::string Name(const End& end) const {
    return fmt::format("{} on {}", end.facts->interface, NodeName(report_, end.node));
  }
  std::string Names(const Wire& wire) const {
    std::vector<std::string> names;
    for (const End& end : wire) names.push_back(Name(end));
    return fmt::format("{}", fmt::join(names, ", "));
  }
  bool HasAddress(const End& end) const {
    return std::ranges::count(report_.nodes[end.node].subnets, end.facts->interface,
                              &transport::Subnet::interface) > 0;
  }

  // Changing the management network's addresses would lock the user out.
  void DropManagement(Wire& wire) {
    if (std::ranges::none_of(wire, [](const End& end) { return end.facts->management; })) return;
    std::erase_if(wire, [&](const End& end) {
      if (end.facts->management && end.facts->roce) {
        cabling_.doubts.push_back(fmt::format(
            "The worker joined through {}, which therefore cannot be given another address. Join "
            "over the management network.",
            Name(end)));
      }
      if (!end.facts->management && !end.facts->roce)
        cabling_.notes.push_back(Name(end) + " is on the management network, and is left out.");
      return end.facts->management || !end.facts->roce;
    });
  }

  void Judge(Wire wire) {
    DropManagement(wire);
    std::vector<RailEnds> sides;  // One for each node.
    for (const End& end : wire) {
      if (sides.empty() || sides.back().front().node != end.node) sides.emplace_back();
      sides.back().push_back({end.node, end.facts->interface});
      if (!IsPlainName(end.facts->interface)) {
        return cabling_.doubts.push_back(
            Name(end) + " has more than letters, digits, dots and dashes in its name. Rename it.");
      }
    }
    if (sides.size() < 2) {
      for (const End& end : wire) ExplainSilence(end);
      return;
    }
    for (const RailEnds& side : sides) {
      reached_.Join(sides.front().front().node, side.front().node);
      cables_[side.front().node] += static_cast<int>(sides.size()) - 1;
    }
    const size_t count = sides.front().size();
    if (std::ranges::any_of(sides, [&](const RailEnds& side) { return side.size() != count; })) {
      return cabling_.doubts.push_back(fmt::format(
          "These hear each other, but their nodes have different numbers of them, so they do not "
          "pair off: {}. Bring up the missing ones, or take down the spare ones.",
          Names(wire)));
    }
    const auto in_use = [&](const End& end) { return !end.facts->roce && HasAddress(end); };
    if (sides.size() > 2 && std::ranges::all_of(wire, in_use))
      return cabling_.notes.push_back(
          "These are on a network in use, and are left out: " + Names(wire) + ".");
    for (size_t rail = 0; rail < count; ++rail) {
      RailEnds& ends = cabling_.rails.emplace_back();
      for (const RailEnds& side : sides) ends.push_back(side[rail]);
    }
  }

  // A live port that is in no other use was meant for the ring, so files without it would be wrong.
  void ExplainSilence(const End& end) {
    const transport::CableEnd& facts = *end.facts;
    if (!facts.enabled) {
      return cabling_.notes.push_back(
          fmt::format("{} is switched off. If it is cabled, run `sudo ip link set {} up` there.",
                      Name(end), facts.interface));
    }
    if (!facts.up) return cabling_.notes.push_back(Name(end) + " has no link.");
    const bool meant = !HasAddress(end) && (facts.roce || !facts.failure.empty());
    (meant ? cabling_.doubts : cabling_.notes)
        .push_back(
            facts.failure.empty()
                ? fmt::format("{} has a link, but hears no other node. Start a worker at its other "
                              "end, and let UDP port {} through the firewalls. If it is no part of "
                              "the ring, take it down.",
                              Name(end), transport::kBeaconPort)
                : fmt::format("{} cannot send by IPv6 ({}). Run `sudo sysctl "
                              "net/ipv6/conf/{}/disable_ipv6=0` there, or boot with IPv6.",
                              Name(end), facts.failure, facts.interface));
  }

  void CheckReach() {
    std::vector<std::string> apart, loose;
    for (const int node : hosts_) {
      if (reached_.Of(node) != reached_.Of(hosts_.front()))
        apart.push_back(NodeName(report_, node));
      if (cables_[node] == 1) loose.push_back(NodeName(report_, node));
    }
    if (!apart.empty()) {
      cabling_.doubts.push_back(fmt::format(
          "No cables were found that lead from {} to {}. Check them, and that their ports are up.",
          NodeName(report_, hosts_.front()), fmt::join(apart, ", ")));
    } else if (hosts_.size() > 2 && !loose.empty()) {
      cabling_.notes.push_back(fmt::format("The ring is open: only one cable was found at {}.",
                                           fmt::join(loose, " and at ")));
    }
  }

  const transport::FabricReport& report_;
  std::vector<int> hosts_;  // Their first nodes, by name.
  std::vector<End> ends_;   // By host, and then by name.
  Groups reached_;
  std::vector<int> cables_;  // By node. A switch counts as one to each other node on it.
  TracedCables cabling_;
};

}  // namespace

TracedCables TraceCables(const transport::FabricReport& report) {
  return CableTracer(report).Run();
}

}  // namespace ringlet::coordinator
