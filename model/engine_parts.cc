#include "model/engine_parts.h"

#include <algorithm>

#include "kernels/ops/sampling.h"
#include "model/description.h"
#include "model/snapshot.h"

namespace ringlet::model {
namespace {

Buffers RunnerBuffers(const RankSetup& rank) {
  using enum Buffer::Scope;
  const EngineConfig& engine = rank.engine;
  const int64_t sequences = engine.max_num_seqs;
  const int64_t vocabulary = rank.shard.vocabulary.size();
  const int64_t mask_words = engine.sampled_rows() * DivideUp(vocabulary, 32);
  return {
      Buffer::Of<int32_t>("last_tokens", kFixed, sequences),
      Buffer::Of<int32_t>("lengths", kFixed, sequences),
      Buffer::Of<int32_t>("block_table", kFixed, (sequences + 1) * engine.pages_per_sequence()),
      Buffer::Of<int32_t>("drafts", kFixed, sequences * engine.speculation.max_drafts),
      Buffer::Of<int32_t>("drafting_slots", kFixed, sequences),
      Buffer::Of<int32_t>("offsets", kFixed, sequences + 1),
      Buffer::Of<uint64_t>("digest", kFixed, 1),
      Buffer::Of<PenaltyState>("penalties", kFixed, sequences * vocabulary),
      Buffer::Of<PenaltyState>("staged_penalties", kFixed, vocabulary, Buffer::Memory::kHost),
      Buffer::Of<uint32_t>("masks", kFixed, mask_words),
      Buffer::Of<uint32_t>("host_masks", kFixed, mask_words, Buffer::Memory::kPinned),
      Buffer::Of<kernels::TokenRow>("host_rows", kToken, 1, Buffer::Memory::kPinned),
      Buffer::Of<kernels::TokenRow>("rows", kToken, 1),
      Buffer::Of<kernels::LogitRequest>("requests", kToken, 1),
      Buffer::Of<ScoredToken>("chosen", kToken, 1),
      Buffer::Of<ScoredToken>("top_tokens", kToken, kMaxTopLogprobs),
      Buffer::Of<int64_t>("exact_sums", kToken, engine.exact ? rank.model.hidden + 1 : 0),
  };
}

Buffers HeadBuffers(const RankSetup& rank) {
  // The input is in pairs, since it is all-reduced as int64.
  return {Buffer::Of<float>("input", Buffer::Scope::kToken, RoundUp(rank.model.hidden, 2)),
          Buffer::Of<float>("logits", Buffer::Scope::kToken, rank.shard.vocabulary.size())};
}

Buffers StackBuffers(const RankSetup& rank, int64_t first_layer) {
  const ModelDescription& model = rank.model;
  using enum Buffer::Scope;
  using enum Buffer::Memory;
  const bool plain = model.HasPlainResidual(first_layer);
  const HyperConnections hc =
      plain ? HyperConnections{} : model.hyper_connections.value_or(HyperConnections{});
  const GatedStreams gated = model.gated_streams.value_or(GatedStreams{});
  return {
      Buffer::Of<float>("frequencies", kFixed, std::ssize(model.rotary.frequencies)),
      Buffer::Of<float>("cos_sin", kToken, model.rotary.channels(), kShared),
      Buffer::Typed("normed", rank.engine, model.hidden, kShared),
      // In pairs, since exact mode all-reduces it as int64.
      Buffer::Of<float>("update", kToken, RoundUp(model.hidden, 2), kShared),
      Buffer::Of<float>("residual", kToken, (plain ? 1 : model.streams()) * model.hidden),
      Buffer::Of<float>("attention_coefficients", kToken, hc.coefficients()),
      Buffer::Of<float>("experts_coefficients", kToken, hc.coefficients()),
      Buffer::Shared("normed_streams", gated.count * model.hidden),
      Buffer::Shared("reading_gates", gated.count * model.hidden),
      Buffer::Shared("low_rank_streams", gated.rank),
      Buffer::Shared("activated_streams", gated.rank),
      Buffer::Shared("adding_gates", gated.count),
  };
}

}  // namespace

DType ActivationDType(const ModelDescription& model, const EngineConfig& engine,
                      const kernels::MemoryLayout& layout) {
  const auto takes_rounded = [](const TensorSpec& tensor) {
    return kernels::TakesRoundedInputs(kernels::FastestKernelFor(tensor.format.encoding));
  };
  return engine.wire != transport::Wire::kF32 && model.hidden % kernels::kTypedColumns == 0 &&
                 std::ranges::all_of(model.tensors, takes_rounded)
             ? layout.activation_dtype
             : DType::kF32;
}

Buffers SamplerBuffers() {
  using enum Buffer::Scope;
  return {Buffer::Of<kernels::Candidate>("candidates", kToken, kMaxRanks),
          Buffer::Of<kernels::Cutoff>("cutoffs", kToken, 1),
          Buffer::Of<kernels::Shortlist>("lists", kToken, kMaxRanks),
          Buffer::Of<int64_t>("bins", kToken, kernels::Cutoff::kBins)};
}

Buffers NgramBuffers() {
  return {Buffer::Of<int32_t>("tokens", Buffer::Scope::kPage, kPageTokens)};
}

std::vector<EnginePart> PartsOf(const RankSetup& rank) {
  using enum PartKind;
  const ModelDescription& model = rank.model;
  const EngineConfig& engine = rank.engine;
  const int64_t tokens = engine.max_num_batched_tokens;

  std::vector<EnginePart> parts;
  parts.push_back({kRunner, 0, tokens, RunnerBuffers(rank)});
  parts.push_back({kStack, 0, tokens, StackBuffers(rank, 0)});
  parts.push_back({kHead, 0, engine.logit_rows(), HeadBuffers(rank)});
  parts.push_back({kSampler, 0, engine.logit_rows(), SamplerBuffers()});
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const auto buffers = [&](const auto& kind) { return kind.buffers(rank, layer); };
    parts.push_back(
        {kAttention, layer, tokens, std::visit(buffers, model.layers[layer].attention.kind)});
    parts.push_back({kExperts, layer, tokens, buffers(model.layers[layer].experts)});
  }
  for (int64_t table = 0; model.engram && table < std::ssize(model.engram->tables); ++table) {
    parts.push_back({kEngram, table, tokens, model.engram->buffers(rank, table)});
  }
  if (engine.speculation.method == Speculation::Method::kNgram) {
    parts.push_back({kDrafter, 0, tokens, NgramBuffers()});
  } else if (const auto& drafter = model.drafter) {
    parts.push_back({kDrafter, 0, tokens, drafter->buffers(rank)});
    parts.push_back({kStack, drafter->first_layer, drafter->is_mtp() ? tokens : engine.logit_rows(),
                     StackBuffers(rank, drafter->first_layer)});
    parts.push_back(
        {kSampler, drafter->first_layer, drafter->most_blocks(engine), SamplerBuffers()});
  }
  if (engine.snapshot_pages > 0)
    parts.push_back({kSnapshots, 0, 0, SnapshotBuffers(parts, engine)});
  return parts;
}

}  // namespace ringlet::model
