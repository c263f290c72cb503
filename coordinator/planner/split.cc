#include "coordinator/planner/split.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/tiles.h"
#include "core/units.h"

namespace ringlet::coordinator {
namespace {

// Cuts one axis after another. Each rank gets the whole units of its share, and the spare units go
// to the ranks that are furthest below their share so far. With equal shares they therefore rotate.
class Dealer {
 public:
  explicit Dealer(std::span<const double> shares)
      : shares_(shares.begin(), shares.end()), owed_(shares.size()) {
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& share : shares_) share /= total;
  }

  // Extents in rank order that tile [0, size). The last unit may be short.
  template <class Axis>
  std::vector<Extent<Axis>> Deal(int64_t size, int64_t unit) {
    const int64_t units = DivideUp(size, unit);
    std::vector<int64_t> counts(shares_.size());
    std::vector<size_t> by_debt(shares_.size());
    int64_t spare = units;
    for (size_t r = 0; r < shares_.size(); ++r) {
      const double fair = shares_[r] * static_cast<double>(units);
      counts[r] = static_cast<int64_t>(fair + 1e-9);
      owed_[r] += (fair - static_cast<double>(counts[r])) * static_cast<double>(unit);
      spare -= counts[r];
      by_debt[r] = r;
    }
    // Deficits are rounded so that equal ones tie, and the lower rank goes first.
    std::sort(by_debt.begin(), by_debt.end(), [&](size_t a, size_t b) {
      return std::pair(-std::llround(owed_[a] * 1e3), a) <
             std::pair(-std::llround(owed_[b] * 1e3), b);
    });
    for (const size_t r : std::span(by_debt).first(spare)) {
      ++counts[r];
      owed_[r] -= static_cast<double>(unit);
    }

    std::vector<Extent<Axis>> extents;
    int64_t begin = 0;
    for (const int64_t count : counts) {
      extents.push_back({begin, std::min(size, begin + count * unit)});
      begin = extents.back().end;
    }
    return extents;
  }

 private:
  std::vector<double> shares_;
  std::vector<double> owed_;
};

// The least number of indices of an axis that may be dealt out, by layer: what the kernels ask for,
// and what keeps every format's blocks whole.
class Units {
 public:
  Units(const model::ModelDescription& model, bool exact) : units_(model.layers.size()) {
    for (Layer& layer : units_) layer.fill(1);
    for (const model::TensorSpec& tensor : model.tensors) {
      const model::Split& split = tensor.split;
      if (split.stride >= (split.columns ? tensor.cols : tensor.rows))
        continue;  // It is never cut.
      const quant::CutUnits blocks = quant::UnitsOf(tensor.format);
      const int64_t cell = split.axis == model::Split::Axis::kChannels
                               ? kExpertCell
                               : quant::CellOf(tensor.format, split.stride);
      const int64_t block = !split.columns ? blocks.rows : exact ? cell : blocks.cols;
      const bool shared = split.axis == model::Split::Axis::kChannels &&
                          tensor.index >= model.layers[tensor.layer].experts.experts;
      const int64_t layer = split.axis == model::Split::Axis::kVocabulary ? 0 : tensor.layer;
      int64_t& unit = units_[layer][shared ? kShared : static_cast<size_t>(split.axis)];
      unit = std::lcm(unit, block / std::gcd(block, split.stride));
    }
  }

  int64_t Of(model::Split::Axis axis, int64_t layer, int64_t kernel_unit = 1) const {
    return std::lcm(units_[layer][static_cast<size_t>(axis)], kernel_unit);
  }
  // A shared expert often has a coarser format than the routed ones.
  int64_t OfSharedExpert(int64_t layer) const {
    return std::lcm(units_[layer][kShared], kChannelUnit);
  }

 private:
  static constexpr size_t kShared = static_cast<size_t>(model::Split::Axis::kVocabulary) + 1;
  using Layer = std::array<int64_t, kShared + 1>;

  std::vector<Layer> units_;
};

int64_t HeadUnit(const Units& units, const model::AttentionBlock& attention, int64_t layer,
                 int64_t ranks, bool exact) {
  // Where a format's block spans several KV heads, their groups of queries stay together.
  const int64_t kv_unit = units.Of(model::Split::Axis::kKvHeads, layer);
  const int64_t unit = units.Of(model::Split::Axis::kQueryHeads, layer);
  // So do output groups, unless ranks outnumber them: each holder of one reads all of its matrix.
  const bool grouped = attention.traits().output_groups;
  const bool output_groups = grouped && (exact || ranks <= attention.kv_heads);
  // A group's own matrix counts its blocks from the group's first head.
  const bool blocks_across_groups = grouped && attention.group() % unit != 0;
  if (kv_unit == 1 && !output_groups && !blocks_across_groups) return unit;
  return std::lcm(unit, kv_unit * attention.group());
}

model::LayerShard WithKvHeads(Extent<QueryHeads> heads, int64_t group) {
  const int64_t end = DivideUp(heads.end, group);
  // A KV head is counted where its first query head is.
  return {
      heads, {heads.empty() ? end : heads.begin / group, end}, {DivideUp(heads.begin, group), end}};
}

// A rank whose queries straddle two KV heads holds both, and the fullest rank's KV cache limits
// all. So the layers take turns at which rank has the first heads.
class KvBalancer {
 public:
  explicit KvBalancer(std::span<const double> shares) : shares_(shares), held_(shares.size()) {}

  std::vector<model::LayerShard> Place(const std::vector<Extent<QueryHeads>>& dealt,
                                       const model::AttentionBlock& attention, int64_t unit) {
    const model::AttentionTraits traits = attention.traits();
    std::vector<model::LayerShard> best = From(0, dealt, attention.group());
    // A short last unit must stay last.
    if (traits.recurrent || traits.output_groups || attention.heads % unit != 0) return best;
    for (size_t first = 1; first < dealt.size(); ++first) {
      std::vector<model::LayerShard> other = From(first, dealt, attention.group());
      if (Unevenness(other) < Unevenness(best) * (1 - 1e-9)) best = std::move(other);
    }
    for (size_t r = 0; r < best.size(); ++r) held_[r] += best[r].kv_heads.size();
    return best;
  }

 private:
  static std::vector<model::LayerShard> From(size_t first,
                                             const std::vector<Extent<QueryHeads>>& dealt,
                                             int64_t group) {
    std::vector<model::LayerShard> placed(dealt.size());
    for (int64_t i = 0, begin = 0; i < std::ssize(dealt); ++i) {
      const size_t r = (first + i) % dealt.size();
      placed[r] = WithKvHeads({begin, begin + dealt[r].size()}, group);
      begin += dealt[r].size();
    }
    return placed;
  }

  double Unevenness(const std::vector<model::LayerShard>& placed) const {
    double squares = 0;
    for (size_t r = 0; r < placed.size(); ++r)
      squares += std::pow(held_[r] + placed[r].kv_heads.size(), 2) / shares_[r];
    return squares;
  }

  std::span<const double> shares_;
  std::vector<int64_t> held_;
};

}  // namespace

std::vector<model::Shard> SplitModel(const model::ModelDescription& model, Placement placement,
                                     std::span<const double> shares, bool exact) {
  using Axis = model::Split::Axis;
  const Units units(model, exact);
  std::vector<model::Shard> shards;
  for (const Extent<Vocabulary>& tokens : Dealer(shares).Deal<Vocabulary>(
           model.vocabulary, units.Of(Axis::kVocabulary, 0, kVocabularyUnit))) {
    shards.push_back({tokens});
  }

  if (model.engram) {
    // Each rank has a disk of its own, whatever its memory.
    const auto dealt = Dealer(std::vector<double>(shares.size(), 1))
                           .Deal<SubTables>(model.engram->rows_per_token(), 1);
    for (size_t r = 0; r < shards.size(); ++r) shards[r].engram = dealt[r];
  }

  Dealer head_dealer(shares);
  KvBalancer balancer(shares);
  Dealer channel_dealer(shares);
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const auto& [attention, experts] = model.layers[layer];
    const int64_t head_unit = HeadUnit(units, attention, layer, std::ssize(shares), exact);
    const auto heads = balancer.Place(head_dealer.Deal<QueryHeads>(attention.heads, head_unit),
                                      attention, head_unit);
    for (size_t r = 0; r < shards.size(); ++r) shards[r].layers.push_back(heads[r]);

    const bool whole = placement == Placement::kWhole && experts.router.routes();
    const int64_t unit = whole ? experts.channels : units.Of(Axis::kChannels, layer, kChannelUnit);
    for (int64_t e = 0; e < experts.experts_in_all(); ++e) {
      const auto channels = channel_dealer.Deal<Channels>(
          experts.ChannelsOf(e), e < experts.experts ? unit : units.OfSharedExpert(layer));
      for (size_t r = 0; r < shards.size(); ++r) {
        shards[r].layers.back().experts.push_back(channels[r]);
      }
    }
  }
  return shards;
}

}  // namespace ringlet::coordinator
