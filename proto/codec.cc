// Only what reflection cannot know: types that are no plain structs, and values that are refused.
#include "proto/codec.h"

#include <algorithm>
#include <cmath>

#include "proto/serializer.h"
#include "text/tokenizer/utf8.h"

namespace ringlet::proto {

template <>
struct Surrogate<Rank> {
  using Type = uint32_t;
  static Type To(Rank rank) { return Index(rank); }
  static Rank From(Type index) {
    if (index >= kMaxRanks) FailMalformed();
    return Rank{static_cast<int>(index)};
  }
};

template <>
struct Surrogate<Duration> {
  using Type = uint64_t;  // Nanoseconds.
  static Type To(Duration duration) { return std::chrono::nanoseconds(duration).count(); }
  static Duration From(Type nanoseconds) {
    // 73 years, which leaves room to add and subtract.
    if (nanoseconds > Type{1} << 61) FailMalformed();
    return std::chrono::nanoseconds(nanoseconds);
  }
};

template <>
struct Surrogate<TimePoint> {
  using Type = Duration;
  static Type To(TimePoint time) { return time.time_since_epoch(); }
  static TimePoint From(Type since_epoch) { return TimePoint(since_epoch); }
};

template <>
struct Surrogate<transport::LinkGraph> {
  using Type = std::vector<std::vector<Rank>>;  // Each rank's neighbours.
  static Type To(const transport::LinkGraph& graph) {
    Type neighbours(graph.ranks());
    for (int rank = 0; rank < graph.ranks(); ++rank)
      neighbours[rank] = graph.Neighbours(Rank{rank});
    return neighbours;
  }
  static transport::LinkGraph From(const Type& neighbours) {
    if (neighbours.size() > kMaxRanks) FailMalformed();
    transport::LinkGraph graph(static_cast<int>(neighbours.size()));
    for (int rank = 0; rank < graph.ranks(); ++rank) {
      for (const Rank other : neighbours[rank]) {
        if (Index(other) >= graph.ranks() || other == Rank{rank}) FailMalformed();
        graph.Join(Rank{rank}, other);
      }
    }
    return graph;
  }
};

// A schedule needs a route to every rank, and a peer for each neighbour, in ring order.
template <>
bool IsValid(const transport::Wiring& wiring) {
  if (Index(wiring.self) >= wiring.graph.ranks()) return false;
  std::vector<Rank> reached = {wiring.self};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const Rank rank : wiring.graph.Neighbours(reached[next])) {
      if (std::ranges::count(reached, rank) == 0) reached.push_back(rank);
    }
  }
  return std::ssize(reached) == wiring.graph.ranks() &&
         std::ranges::equal(wiring.peers, wiring.graph.Neighbours(wiring.self), {},
                            &transport::Wiring::Peer::rank);
}

// It is how floats travel, wherever a message has one.
template <>
bool IsValid(const transport::Wire& wire) {
  return wire != transport::Wire::kInt64;
}

template <>
bool IsValid(const model::EngineConfig& engine) {
  return engine.cache_dtype != DType::kF16;
}

// Other variables could make a worker run anything.
template <>
bool IsValid(const NcclOrder& order) {
  return std::ranges::all_of(
      order.settings, [](const auto& setting) { return setting.first.starts_with("NCCL_"); });
}

template <>
bool IsValid(const Assignment& assignment) {
  const auto* work = std::get_if<ModelWork>(&assignment.work);
  return work == nullptr || Index(work->place) < assignment.wiring.graph.ranks();
}

template <>
bool IsValid(const text::TokenTable& table) {
  return std::ranges::is_sorted(table.ends) &&
         table.bytes.size() == (table.ends.empty() ? 0 : table.ends.back());
}

template <>
bool IsValid(const Step& step) {
  return step.passes >= 1 && step.passes <= kMaxPasses;
}

// Doubles are measurements, which JSON reports must be able to hold. Logprobs are floats.
template <>
bool IsValid(const double& measured) {
  return std::isfinite(measured);
}

template <>
bool IsValid(const transport::Node& node) {
  return !node.name.empty() && !node.host_id.empty() && node.ports.size() <= kMaxPorts;
}

namespace {

std::string AsUtf8(std::string_view bytes) {
  std::string repaired;
  while (!bytes.empty()) {
    const text::Utf8Unit unit = text::FirstUtf8Unit(bytes);
    const bool whole = unit.kind == text::Utf8Unit::Kind::kCharacter;
    repaired += whole ? bytes.substr(0, unit.size) : "\uFFFD";
    bytes.remove_prefix(unit.size);
  }
  return repaired;
}

std::string PayloadOf(const auto& message) {
  Writer writer;
  writer.Write(message);
  return writer.Take();
}

}  // namespace

std::string Serialize(const WorkerMessage& message) { return PayloadOf(message); }

std::string Serialize(const CoordinatorMessage& message) { return PayloadOf(message); }

WorkerMessage ParseWorkerMessage(std::string_view payload) {
  return Reader(payload, AsUtf8).ReadAll<WorkerMessage>();
}

CoordinatorMessage ParseCoordinatorMessage(std::string_view payload) {
  return Reader(payload).ReadAll<CoordinatorMessage>();
}

uint64_t MessageSchema() {
  static const uint64_t kSchema = SchemaOf<std::pair<WorkerMessage, CoordinatorMessage>>();
  return kSchema;
}

}  // namespace ringlet::proto
