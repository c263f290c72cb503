#include "coordinator/planner/allotment.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "proto/shard_digest.h"

namespace ringlet::coordinator {
namespace {

// Old shards are kept if the KV cache is then at least this share of what new ones would allow.
constexpr double kLeastCacheShare = 0.9;

struct Deal {
  std::vector<Rank> places;
  std::pair<int, int> held;  // The shards that are in memory, and those that are on disk.
};

bool HasInMemory(const proto::Hello& worker, uint64_t digest) {
  return worker.kept && worker.kept->digest == digest;
}

bool HasOnDisk(const proto::Hello& worker, uint64_t digest) {
  return std::ranges::count(worker.stored, digest, &proto::StoredShard::digest) > 0;
}

// Holders get their own shards. Of the rest, the largest goes where there is the most memory.
Deal DealShards(const Plan& plan, const proto::ModelSource& source,
                std::span<const proto::Hello> workers, const std::vector<int64_t>& memory) {
  Deal deal{std::vector<Rank>(workers.size())};
  std::vector<int> ranks(workers.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<int> vacant = ranks;
  const auto give_to_holders = [&](const auto& holds) {
    return static_cast<int>(std::erase_if(vacant, [&](int place) {
      const uint64_t digest =
          proto::ShardDigest(source, plan.ranks[place].shard, workers[0].gpu.has_value());
      const auto holder =
          std::ranges::find_if(ranks, [&](int rank) { return holds(workers[rank], digest); });
      if (holder == ranks.end()) return false;
      deal.places[*holder] = Rank{place};
      ranks.erase(holder);
      return true;
    }));
  };
  deal.held.first = give_to_holders(HasInMemory);
  deal.held.second = give_to_holders(HasOnDisk);
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return memory[rank]; });
  std::ranges::stable_sort(vacant, {},
                           [&](int place) { return plan.ranks[place].footprint.peak_bytes(); });
  for (size_t i = 0; i < ranks.size(); ++i) deal.places[ranks[i]] = Rank{vacant[i]};
  return deal;
}

// Free memory is never quite the same twice, and a KV cache of another size would start empty.
void KeepCache(const model::ModelDescription& model, const proto::ModelSource& source,
               PlanOptions options, std::span<const proto::Hello> workers, Plan& plan) {
  std::vector<proto::KeptShard> holders;
  for (size_t rank = 0; rank < workers.size(); ++rank) {
    const proto::Hello& worker = workers[rank];
    if (HasInMemory(worker,
                    proto::ShardDigest(source, plan.ranks[rank].shard, worker.gpu.has_value())))
      holders.push_back(*worker.kept);
  }
  if (holders.empty() || (holders.size() < workers.size() && !HasSameCaches(model, plan))) return;
  const proto::KeptShard& first = holders.front();
  const int64_t tokens = first.cache_pages * kPageTokens;
  const auto same = [&](const proto::KeptShard& other) {
    return other.cache_pages == first.cache_pages && other.max_num_seqs == first.max_num_seqs &&
           other.max_num_batched_tokens == first.max_num_batched_tokens;
  };
  if (tokens < options.max_model_len.value_or(1) || !std::ranges::all_of(holders, same)) return;
  if (!options.cache_tokens && !options.cache_bytes) options.cache_tokens = tokens;
  if (!options.max_num_seqs) options.max_num_seqs = first.max_num_seqs;
  if (!options.max_num_batched_tokens)
    options.max_num_batched_tokens = first.max_num_batched_tokens;
  Plan kept = ResizeCache(model, options, plan);
  // It is in place already, and may stay if that takes no more than half of the reserve.
  const double loan = (1 - std::max(options.gpu_memory_utilization, kMemoryUtilization)) / 2;
  for (RankPlan& rank : kept.ranks) {
    if (static_cast<double>(rank.shortfall_bytes()) > loan * static_cast<double>(rank.memory_bytes))
      return;
    rank.memory_bytes += rank.shortfall_bytes();
  }
  plan = std::move(kept);
}

}  // namespace

bool HasSameCaches(const model::ModelDescription& model, const Plan& plan) {
  for (size_t layer = 0; layer < model.layers.size(); ++layer) {
    const model::AttentionBlock& attention = model.layers[layer].attention;
    const model::AttentionTraits traits = attention.traits();
    if (traits.recurrent) return false;
    for (const RankPlan& rank : plan.ranks) {
      const Extent<KvHeads> held = rank.shard.layers[layer].kv_heads;
      if (held.empty() || (!traits.output_groups && held.size() != attention.kv_heads))
        return false;
    }
  }
  return true;
}

Allotment Allot(const model::ModelDescription& model, const proto::ModelSource& source,
                const PlanOptions& options, std::span<const proto::Hello> workers,
                const std::vector<int64_t>& memory) {
  Allotment best{MakePlan(model, options, memory), {}, memory};
  for (int rank = 0; rank < std::ssize(workers); ++rank) best.places.push_back(Rank{rank});
  const double least_pages =
      best.plan.fits() ? kLeastCacheShare * static_cast<double>(best.plan.engine.cache_pages) : 0;

  std::set<std::vector<int64_t>> earlier;
  for (const proto::Hello& worker : workers) {
    if (worker.kept && worker.kept->plan_memory.size() == workers.size())
      earlier.insert(worker.kept->plan_memory);
    for (const proto::StoredShard& stored : worker.stored) {
      if (stored.config_digest == source.config_digest &&
          stored.plan_memory.size() == workers.size())
        earlier.insert(stored.plan_memory);
    }
  }
  std::pair<int, int> most_held;
  for (const std::vector<int64_t>& plan_memory : earlier) {
    const Plan old = MakePlan(model, options, plan_memory);
    const Deal deal = DealShards(old, source, workers, memory);
    if (deal.held <= most_held) continue;
    Plan plan{.placement = old.placement};
    for (size_t rank = 0; rank < workers.size(); ++rank) {
      plan.ranks.emplace_back(old.ranks[Index(deal.places[rank])]).memory_bytes = memory[rank];
    }
    plan = ResizeCache(model, options, std::move(plan));
    if (!plan.fits() || static_cast<double>(plan.engine.cache_pages) < least_pages) continue;
    best = {std::move(plan), deal.places, plan_memory};
    most_held = deal.held;
  }
  if (most_held.first > 0) KeepCache(model, source, options, workers, best.plan);
  return best;
}

}  // namespace ringlet::coordinator
