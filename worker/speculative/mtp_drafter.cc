#include "core/hash.h"
#include "worker/engine/layer_stack.h"
#include "worker/layers/heads.h"
#include "worker/layers/linear.h"
#include "worker/sampling/sampler.h"
#include "worker/speculative/drafter.h"

namespace ringlet::worker {
namespace {

using kernels::TokenRow;

// Multi-token prediction. At each position its layer is given the model's hidden state there and
// the next token, so it runs on every row of a step once that has been sampled. The output of a
// sequence's last row gives the first guess. Each further guess feeds back the one before.
//
// As DSpark's are, guesses are sampled with the model's own noise, and with no filter.
class MtpDrafter final : public Drafter {
 public:
  MtpDrafter(const LayerContext& context, const Batch& batch, GraphRunner run_graph)
      : backend_(context.backend),
        run_graph_(std::move(run_graph)),
        model_(context.model),
        batch_(batch),
        vocabulary_(context.shard.vocabulary),
        layers_(context, {model_.depth(), std::ssize(model_.layers)}, nullptr),
        sampler_(backend_, *batch.collective,
                 context.memory.Of(model::PartKind::kSampler, model_.depth())) {
    using model::Role;
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kDrafter);
    const int64_t layer = model_.depth();
    embedding_norm_ = weights.VectorOf(Role::kDraftEmbeddingNorm, layer);
    hidden_norm_ = weights.VectorOf(Role::kDraftContextNorm, layer);
    embedding_ = {weights.MatrixOf(Role::kDraftEmbedding, layer),
                  buffers.Rows("projected_embedding")};
    projection_ = weights.MatrixOf(Role::kDraftContext, layer);
    normed_embedding_ = buffers.Rows("normed_embedding");
    spread_embedding_ = buffers.Rows("spread_embedding");
    normed_input_ = buffers.Rows("normed_input");
    entry_ = buffers.Rows("entry");
    if (!model_.drafter->plain_residual) {
      model_streams_ = context.memory.Of(model::PartKind::kStack, 0).Rows("residual");
      own_streams_ = context.memory.Of(model::PartKind::kStack, layer).Rows("residual");
    }
    const int64_t slots = context.engine.max_num_seqs;
    const int64_t most = model_.drafter->most_blocks(context.engine);
    last_outputs_ = Shaped(buffers.Span("last_outputs"), slots, model_.hidden);
    last_streams_ = Shaped(buffers.Span("last_streams"), slots, own_streams_.cols);
    outputs_ = Shaped(buffers.Span("outputs"), most, model_.hidden);
    streams_ = Shaped(buffers.Span("streams"), most, own_streams_.cols);
    head_ = {HeadOf(context), Shaped(buffers.Span("logits"), most, vocabulary_.size())};
    next_tokens_ = buffers.Span<int32_t>("next_tokens");
    following_ = buffers.Span<TokenRow>("following_rows");
    device_slots_ = buffers.Span<int32_t>("slots");
    device_by_slot_ = buffers.Span<kernels::LogitRequest>("by_slot");
    device_requests_ = buffers.Span<kernels::LogitRequest>("requests");
    device_rows_ = buffers.Span<TokenRow>("rows");
    chosen_ = buffers.Span<ScoredToken>("chosen");
    confidences_ = buffers.Span("confidences");
    no_least_chance_ = buffers.Span("least_chance").data;
    sampled_ = {buffers.Span<int32_t>("last_tokens"), buffers.Span<int32_t>("lengths")};
    std::vector<int32_t> own_samples(most);
    for (int32_t i = 0; i < most; ++i) own_samples[i] = kernels::NextTokens::Sampled(i);
    own_samples_ = buffers.Fill("own_samples", own_samples);
    drafts_.reserve(slots);
    slots_.resize(most);
    by_slot_.resize(most);
    requests_.resize(most);
    rows_.resize(device_rows_.size);
  }

  void Propose(const Drafting& drafting) override {
    // Those that may have the most come first, so that the others' idle rows come last.
    drafts_.assign(drafting.drafts.begin(), drafting.drafts.end());
    std::ranges::sort(drafts_, {},
                      [](const Draft& draft) { return std::pair(-draft.most, draft.slot); });
    for (std::span<const Draft> rest = drafts_; !rest.empty();) {
      const size_t count = std::min(rest.size(), slots_.size());
      ProposeTogether(rest.first(count), drafting.sequences);
      rest = rest.subspan(count);
    }
  }

  void Expect(std::span<const int32_t> next_tokens) override {
    backend_.Upload(next_tokens_, next_tokens);
  }

  void Follow(const SampledStep& step) override {
    std::array<Batch, 2> storage;
    const std::span halves = std::span(storage).first(step.halves.size());
    for (size_t i = 0; i < halves.size(); ++i) {
      Batch& half = halves[i] = step.halves[i];
      const DeviceSpan<TokenRow> rows = half.Of(following_);
      backend_.FollowRows(half.rows, {half.Of(next_tokens_), step.chosen}, rows);
      half.rows = rows;
    }
    const kernels::TypedOutput outputs =
        RunLayer(halves, reads_streams() ? kernels::TypedInput(model_streams_) : step.hidden);
    for (const Batch& half : halves) {
      KeepLast(half, outputs, step.lengths, last_outputs_);
      if (reads_streams()) KeepLast(half, own_streams_, step.lengths, last_streams_);
    }
  }

 private:
  bool reads_streams() const { return own_streams_.cols > 0; }

  void KeepLast(const Batch& batch, kernels::TypedOutput step, DeviceSpan<const int32_t> lengths,
                Matrix<float> kept) const {
    batch.Share(batch.Of(step).As<float>());
    backend_.KeepLastRows(batch.Of(step), batch.rows, lengths, kept);
  }

  // The layer's input, from the rank's own rows of the embedding and of the hidden state.
  Matrix<float> Join(Matrix<const float> embedding, kernels::TypedInput hidden) const {
    const int64_t rows = embedding.rows;
    const int64_t width = model_.hidden;
    const float epsilon = model_.norm_epsilon;
    const Matrix<float> normed = normed_input_.Top(rows);
    const Matrix<float> entry = entry_.Top(rows);
    if (!reads_streams()) {
      backend_.NormStreams(embedding, width, embedding_norm_, epsilon, normed, 0);
      backend_.NormStreams(hidden, width, hidden_norm_, epsilon, normed, width);
      backend_.Linear(normed, projection_, {}, 1, entry);
      return entry;
    }
    const Matrix<float> spread = spread_embedding_.Top(rows);
    backend_.NormStreams(embedding, width, embedding_norm_, epsilon, normed_embedding_.Top(rows),
                         0);
    backend_.HcPost(spread, embedding_.Run(backend_, normed_embedding_.Top(rows)), {});
    // The norm has a weight for each stream, or one for all.
    backend_.NormStreams(ByHead(hidden.As<const float>(), hidden_norm_.size), width, hidden_norm_,
                         epsilon, ByHead(normed, hidden_norm_.size), 0);
    backend_.Linear(ByHead(normed, width), projection_, spread.Flat(), 1, ByHead(entry, width));
    return entry;
  }

  // `hidden` has the step's rows. It may be what the layer overwrites.
  kernels::TypedOutput RunLayer(std::span<Batch> halves, kernels::TypedInput hidden) const {
    return layers_.Run(
        halves, {}, [](int64_t, const Batch&, Matrix<const float>) {},
        [&](const Batch& batch, Matrix<float> embedding) {
          return Join(embedding, batch.OwnOf(hidden));
        });
  }

  // Rows and guesses are ordered by place, and within that by sequence. The row of a place is at
  // the position whose sample the guess stands for.
  void ProposeTogether(std::span<const Draft> drafts, const kernels::Sequences& sequences) {
    const auto count = static_cast<int32_t>(drafts.size());
    const int32_t places = drafts.front().most;
    for (int32_t i = 0; i < count; ++i) {
      const auto& [slot, sampling, most] = drafts[i];
      slots_[i] = slot;
      by_slot_[i] = {.row = slot};
      requests_[i] = {.row = i,
                      .sampling = {.temperature = sampling.temperature, .seed = sampling.seed}};
    }
    for (int32_t place = 0; place < places; ++place) {
      for (int32_t i = 0, idle = 0; i < count; ++i) {
        rows_[place * count + i] = place < drafts[i].most
                                       ? TokenRow{drafts[i].slot, 0, TokenRow::Ahead(place)}
                                       : TokenRow{TokenRow::kNoSlot, TokenRow::kIdle, idle++};
      }
    }
    backend_.Upload(device_slots_, std::span(slots_).first(count));
    backend_.Upload(device_by_slot_, std::span(by_slot_).first(count));
    backend_.Upload(device_requests_, std::span(requests_).first(count));
    backend_.Upload(device_rows_, std::span(rows_).first(places * drafts.size()));
    run_graph_(Mix(Mix(MixText(0, "MTP"), count), places),
               [&] { Enqueue(count, places, sequences); });
  }

  void Enqueue(int64_t count, int64_t places, const kernels::Sequences& sequences) const {
    static_assert(kernels::kUndrafted == TokenRow::kIdle, "an idle row's guess is no draft");
    backend_.ResolveRows(device_rows_.First(places * count), sequences);
    backend_.GatherRows(last_outputs_, device_by_slot_.First(count), outputs_.Top(count));
    if (reads_streams())
      backend_.GatherRows(last_streams_, device_by_slot_.First(count), streams_.Top(count));
    kernels::TypedInput outputs = outputs_;
    Matrix<const float> streams = streams_;
    for (int64_t place = 0;; ++place) {
      const DeviceSpan<const TokenRow> rows = device_rows_.Slice(place * count, count);
      const DeviceSpan<ScoredToken> guesses = chosen_.Slice(place * count, count);
      const Matrix<float> logits = head_.Run(backend_, outputs.Top(count), model_.logit_scale);
      sampler_.Run({logits, vocabulary_, device_requests_.First(count), rows},
                   std::span(requests_).first(count), sampled_, guesses, {}, batch_.digest);
      if (place + 1 == places) break;

      Batch batch = batch_;
      batch.rows = following_.First(count);
      backend_.FollowRows(rows, {own_samples_, guesses}, following_.First(count));
      outputs = RunLayer({&batch, 1}, reads_streams() ? kernels::TypedInput(streams) : outputs);
      streams = own_streams_;
    }
    backend_.KeepConfident({.slots = device_slots_.First(count),
                            .tokens = chosen_.First(places * count),
                            .least_chance = no_least_chance_},
                           confidences_, sequences);
  }

  kernels::Backend& backend_;
  GraphRunner run_graph_;
  const model::ModelDescription& model_;
  Batch batch_;
  Extent<Vocabulary> vocabulary_;
  LayerStack layers_;
  Sampler sampler_;
  DeviceSpan<const float> embedding_norm_;
  DeviceSpan<const float> hidden_norm_;
  Linear embedding_;
  kernels::Weight projection_;
  Linear head_;
  Matrix<float> normed_embedding_;
  Matrix<float> spread_embedding_;
  Matrix<float> normed_input_;
  Matrix<float> entry_;
  // The two residuals, if it is given the model's streams rather than its output.
  Matrix<float> model_streams_;
  Matrix<float> own_streams_;
  Matrix<float> last_outputs_;  // By slot, as is the next.
  Matrix<float> last_streams_;
  Matrix<float> outputs_;  // Those of the sequences that it drafts for.
  Matrix<float> streams_;
  DeviceSpan<int32_t> next_tokens_;
  DeviceSpan<const int32_t> own_samples_;
  DeviceSpan<TokenRow> following_;
  DeviceSpan<int32_t> device_slots_;
  DeviceSpan<kernels::LogitRequest> device_by_slot_;
  DeviceSpan<kernels::LogitRequest> device_requests_;
  DeviceSpan<TokenRow> device_rows_;
  DeviceSpan<ScoredToken> chosen_;
  DeviceSpan<float> confidences_;
  const float* no_least_chance_;  // It has no confidence head, so the scheduler alone limits it.
  kernels::Sequences sampled_;    // Takes the samples, and leaves the model's own alone.
  std::vector<Draft> drafts_;
  std::vector<int32_t> slots_;
  std::vector<kernels::LogitRequest> by_slot_;
  std::vector<kernels::LogitRequest> requests_;
  std::vector<TokenRow> rows_;
};

}  // namespace

std::unique_ptr<Drafter> MakeMtpDrafter(const LayerContext& context, const Batch& batch,
                                        GraphRunner run_graph) {
  return std::make_unique<MtpDrafter>(context, batch, std::move(run_graph));
}

}  // namespace ringlet::worker
