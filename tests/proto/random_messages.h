#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <boost/pfr/core.hpp>

#include "core/hash.h"
#include "proto/messages.h"

// Both classes go by reflection, so a new member is tested as soon as it is declared.
namespace ringlet::proto {

// Gives most members a random value that a sender could have, and leaves the rest as they are.
class RandomFiller {
 public:
  explicit RandomFiller(uint64_t seed) : seed_(seed) {}

  template <class T>
  void Fill(T& value) {
    if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) {
      value = static_cast<T>(Below(2));
    } else if constexpr (std::is_integral_v<T>) {
      const uint64_t shift = Below(64);
      value = static_cast<T>(Bits() >> shift);
    } else {
      boost::pfr::for_each_field(value, [this](auto& member) {
        if (Below(4) > 0) this->Fill(member);
      });
    }
    Mend(value);
  }
  void Fill(float& value) {
    value = Below(4) == 0 ? -0.0F : std::bit_cast<float>(static_cast<uint32_t>(Bits()));
  }
  void Fill(double& value) { value = static_cast<double>(Bits()) / 7; }
  void Fill(Rank& rank) { rank = Rank{static_cast<int>(Below(kMaxRanks))}; }
  void Fill(Duration& duration) { duration = Duration(Bits() >> 3); }
  void Fill(TimePoint& time) { time = TimePoint(Duration(Bits() >> 3)); }
  void Fill(transport::LinkGraph& graph) {
    const int ranks = static_cast<int>(1 + Below(Below(8) == 0 ? kMaxRanks : 5));
    graph = ranks > 2 && Below(2) == 0 ? transport::LinkGraph::Ring(ranks)
                                       : transport::LinkGraph::Line(ranks);
  }
  void Fill(std::string& text) {
    text.resize(Below(Below(8) == 0 ? 300 : 4));
    for (char& c : text) c = static_cast<char>(Below(128));
  }
  void Fill(std::map<std::string, std::string>& settings) {
    for (uint64_t i = Below(3); i > 0; --i) Fill(settings["NCCL_" + std::to_string(i)]);
  }
  template <class T>
  void Fill(std::vector<T>& values) {
    values.resize(Below(4));
    for (T& value : values) Fill(value);
  }
  template <class T>
  void Fill(std::optional<T>& value) {
    Fill(value.emplace(T{}));
  }
  template <class A, class B>
  void Fill(std::pair<A, B>& pair) {
    Fill(pair.first);
    Fill(pair.second);
  }
  template <class... Held>
  void Fill(std::variant<Held...>& value) {
    uint64_t skip = Below(sizeof...(Held));
    ((skip-- == 0 ? Fill(value.template emplace<Held>()) : void()), ...);
  }

 private:
  uint64_t Bits() { return Mix(seed_, ++count_); }
  uint64_t Below(uint64_t limit) { return Bits() % limit; }

  void Mend(auto& /*value*/) {}
  void Mend(Step& step) { step.passes = static_cast<int32_t>(1 + Below(kMaxPasses)); }
  void Mend(text::TokenTable& table) {
    for (auto& end : table.ends) end %= table.bytes.size() + 1;
    std::ranges::sort(table.ends);
    table.bytes.resize(table.ends.empty() ? 0 : table.ends.back());
  }
  void Mend(transport::Node& node) {
    node.name += 'a';
    node.host_id += 'b';
  }
  void Mend(transport::Wiring& wiring) {
    wiring.self = Rank{Index(wiring.self) % wiring.graph.ranks()};
    const std::vector<Rank> neighbours = wiring.graph.Neighbours(wiring.self);
    wiring.peers.resize(neighbours.size());
    for (size_t i = 0; i < neighbours.size(); ++i) wiring.peers[i].rank = neighbours[i];
  }
  void Mend(Assignment& assignment) {
    if (auto* work = std::get_if<ModelWork>(&assignment.work))
      work->place = Rank{Index(work->place) % assignment.wiring.graph.ranks()};
  }

  uint64_t seed_;
  uint64_t count_ = 0;
};

// Lists every scalar of a message, bit for bit, with no help from the serializer.
class Flattener {
 public:
  std::vector<uint64_t> words;

  template <class T>
  void Add(const T& value) {
    if constexpr (std::is_same_v<T, float>) {
      Add(std::bit_cast<uint32_t>(value));
    } else if constexpr (std::is_same_v<T, double>) {
      Add(std::bit_cast<uint64_t>(value));
    } else if constexpr (std::is_scalar_v<T>) {
      words.push_back(static_cast<uint64_t>(value));
    } else if constexpr (std::ranges::range<T>) {
      Add(value.size());
      for (const auto& element : value) Add(element);
    } else if constexpr (requires { value.has_value(); }) {
      Add(value.has_value());
      if (value) Add(*value);
    } else if constexpr (requires { value.valueless_by_exception(); }) {
      Add(value.index());
      std::visit([this](const auto& held) { this->Add(held); }, value);
    } else if constexpr (requires { value.second; }) {
      Add(value.first);
      Add(value.second);
    } else {
      boost::pfr::for_each_field(value, [this](const auto& member) { this->Add(member); });
    }
  }
  void Add(Duration duration) { Add(duration.count()); }
  void Add(TimePoint time) { Add(time.time_since_epoch()); }
  void Add(const transport::LinkGraph& graph) {
    for (int rank = 0; rank < graph.ranks(); ++rank) Add(graph.Neighbours(Rank{rank}));
  }
};

}  // namespace ringlet::proto
