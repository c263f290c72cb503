#include "cli/plan_report.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "cli/table.h"
#include "core/units.h"

namespace ringlet::cli {
namespace {

// "5", or "4-5" where the count differs from layer to layer or from expert to expert.
std::string Spread(const std::vector<int64_t>& counts) {
  const auto [least, most] = std::minmax_element(counts.begin(), counts.end());
  return *least == *most ? fmt::format("{}", *least) : fmt::format("{}-{}", *least, *most);
}

TableRow RankRow(size_t rank, const coordinator::RankPlan& plan) {
  std::vector<int64_t> heads;
  std::vector<int64_t> kv_heads;
  std::vector<int64_t> channels;
  for (const model::LayerShard& layer : plan.shard.layers) {
    heads.push_back(layer.heads.size());
    kv_heads.push_back(layer.kv_heads.size());
    for (const Extent<Channels>& extent : layer.experts) channels.push_back(extent.size());
  }
  return {fmt::format("{}", rank),
          Spread(heads),
          Spread(kv_heads),
          Spread(channels),
          fmt::format("[{}, {})", plan.shard.vocabulary.begin, plan.shard.vocabulary.end),
          FormatBytes(plan.footprint.weight_bytes),
          FormatBytes(plan.footprint.cache_bytes),
          FormatBytes(plan.footprint.peak_bytes()),
          FormatBytes(plan.memory_bytes)};
}

// Such as "1,048,576 tokens (FP8 and FP4, 1.1 GiB a rank)".
std::string DescribeKvCache(const coordinator::Plan& plan, const model::AttentionTraits& traits) {
  const model::EngineConfig& engine = plan.engine;
  const auto [least, most] = std::ranges::minmax_element(
      plan.ranks, {}, [](const coordinator::RankPlan& rank) { return rank.footprint.cache_bytes; });
  const std::string size = FormatBytes(most->footprint.cache_bytes);
  return fmt::format("{} tokens ({}, {}{} a rank)", FormatCount(engine.cache_pages * kPageTokens),
                     traits.trained_kv_format && engine.trained_cache ? "FP8 and FP4"
                     : engine.fp8_cache                               ? "FP8"
                                                                      : NameOf(engine.cache_dtype),
                     FormatBytes(least->footprint.cache_bytes) == size ? "" : "up to ", size);
}

// Such as "8 sequences of 196,608 tokens, or 48 of 32,768. Up to 128 run at a time".
std::string DescribeRoom(const model::EngineConfig& engine) {
  const auto count = [&](int64_t tokens) {
    return engine.cache_pages / DivideUp(tokens, kPageTokens);
  };
  const int64_t full = count(engine.max_model_len);
  std::string room =
      fmt::format("{} {} of {} tokens", FormatCount(full), full == 1 ? "sequence" : "sequences",
                  FormatCount(engine.max_model_len));
  if (constexpr int64_t kUseful = coordinator::kUsefulContext; count(kUseful) > full)
    room += fmt::format(", or {} of {}", FormatCount(count(kUseful)), FormatCount(kUseful));
  return fmt::format("{}. Up to {} run at a time", room, engine.max_num_seqs);
}

}  // namespace

std::string ExplainCramped(const coordinator::Plan& plan) {
  return fmt::format(
      "The context is too short for real work: the weights leave room for {} tokens, and agents "
      "need {} or more. Add a node, or choose a smaller quantization.",
      FormatCount(plan.engine.max_model_len), FormatCount(coordinator::kUsefulContext));
}

std::string FormatCount(int64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", FormatCount(count / 1000), count % 1000);
}

std::string FormatPlan(const std::string& name, const model::ModelDescription& model,
                       std::string_view variant, const coordinator::Plan& plan) {
  const std::span layers = std::span(model.layers).first(model.depth());
  const auto recurrent = [](const model::Layer& layer) {
    return layer.attention.traits().recurrent;
  };
  const int64_t linear = std::ranges::count_if(layers, recurrent);
  const model::AttentionBlock& attention =
      std::ranges::min_element(layers, {}, recurrent)->attention;
  const model::ExpertsBlock& experts = layers.back().experts;
  const std::string feed_forward =
      !experts.router.routes()
          ? fmt::format("an MLP of {} channels", experts.channels)
          : fmt::format("{} of {} {} experts of {} channels", experts.router.top_k, experts.experts,
                        plan.placement == coordinator::Placement::kWhole ? "whole" : "striped",
                        experts.channels);
  const model::AttentionTraits traits = attention.traits();
  const char* kv_heads = traits.output_groups ? "groups" : "KV heads";
  std::vector<TableRow> rows = {{"rank", "heads", kv_heads, "channels", "vocabulary", "weights",
                                 "KV cache", "peak", "memory"}};
  for (size_t rank = 0; rank < plan.ranks.size(); ++rank) {
    rows.push_back(RankRow(rank, plan.ranks[rank]));
  }
  return fmt::format(
      "{} ({}{}): {} layers{}{}, {} heads {} {} {}, {}\n{}Context: {} of the model's {} tokens.\n"
      "KV cache: {}.\nIt holds {}.\n{}",
      name, model.family,
      variant.empty() || variant == "auto" ? "" : fmt::format(", variant {}", variant),
      model.depth(), linear > 0 ? fmt::format(" ({} of linear attention)", linear) : "",
      model.drafter ? " and a drafter" : "", attention.heads, traits.output_groups ? "in" : "on",
      attention.kv_heads, kv_heads, feed_forward, FormatTable(rows),
      FormatCount(plan.engine.max_model_len), FormatCount(model.max_positions),
      DescribeKvCache(plan, traits), DescribeRoom(plan.engine),
      model.engram ? fmt::format("Engram's tables, {}, stay on each worker's disk.\n",
                                 FormatBytes(model::DiskBytesOf(model)))
                   : "");
}

}  // namespace ringlet::cli
