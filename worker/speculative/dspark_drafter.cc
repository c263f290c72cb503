#include <algorithm>
#include <vector>

#include "core/hash.h"
#include "worker/engine/layer_stack.h"
#include "worker/layers/linear.h"
#include "worker/sampling/sampler.h"
#include "worker/speculative/drafter.h"

namespace ringlet::worker {
namespace {

// One pass of the drafter's layers gives the logits of a whole block. The tokens are then sampled
// one by one, each after a small correction for the one before it.
//
// They are sampled with the Gumbel noise that the model will use at their positions, so wherever
// the two distributions are alike, the samples agree. Top-k, top-p and min-p are not applied: they
// would cost more all-reduces than they save. The confidence head then says how many to keep.
class DsparkDrafter final : public Drafter {
 public:
  DsparkDrafter(const LayerContext& context, const Batch& batch, GraphRunner run_graph)
      : backend_(context.backend),
        run_graph_(std::move(run_graph)),
        model_(context.model),
        drafter_(*model_.drafter),
        batch_(batch),
        vocabulary_(context.shard.vocabulary),
        most_blocks_(drafter_.most_blocks(context.engine)),
        layers_(context, {drafter_.first_layer, std::ssize(model_.layers)}, nullptr),
        sampler_(backend_, *batch.collective,
                 context.memory.Of(model::PartKind::kSampler, drafter_.first_layer)),
        rows_(context.engine.logit_rows()),
        predecessors_(rows_.size()),
        requests_(rows_.size()) {
    const ShardWeights& weights = context.weights;
    const PartBuffers& buffers = context.memory.Of(model::PartKind::kDrafter);
    to_context_ = {weights.MatrixOf(model::Role::kDraftContext, drafter_.first_layer),
                   buffers.Rows("update")};
    context_norm_ = weights.VectorOf(model::Role::kDraftContextNorm, drafter_.first_layer);
    head_ = HeadOf(context);
    markov_embedding_ = weights.MatrixOf(model::Role::kMarkovEmbedding, drafter_.first_layer);
    markov_head_ = weights.MatrixOf(model::Role::kMarkovHead, drafter_.first_layer);
    confidence_ = weights.VectorOf(model::Role::kDraftConfidence, drafter_.first_layer);
    slots_ = buffers.Span<int32_t>("slots");
    least_chance_ = buffers.Span("least_chance");
    confidences_ = buffers.Span("confidences");
    previous_ = buffers.Span("previous");
    taps_ = buffers.Rows("taps");
    head_input_ = buffers.Span("head_input");
    block_logits_ = buffers.Span("block_logits");
    markov_input_ = buffers.Span("markov_input");
    logits_ = buffers.Span("logits");
    device_rows_ = buffers.Span<kernels::TokenRow>("rows");
    device_predecessors_ = buffers.Span<kernels::TokenRow>("predecessors");
    device_requests_ = buffers.Span<kernels::LogitRequest>("requests");
    device_chosen_ = buffers.Span<ScoredToken>("chosen");
    sampled_ = {buffers.Span<int32_t>("last_tokens"), buffers.Span<int32_t>("lengths")};

    std::vector<int32_t> offsets(most_blocks_ + 1);
    for (int64_t b = 0; b <= most_blocks_; ++b)
      offsets[b] = static_cast<int32_t>(b * drafter_.block);
    batch_.offsets = buffers.Fill("offsets", offsets);
  }

  void Propose(const Drafting& drafting) override {
    backend_.Upload(least_chance_, {&drafting.least_chance, 1});
    for (int64_t first = 0; first < drafting.slots.size; first += most_blocks_) {
      const int64_t count = std::min(drafting.slots.size - first, most_blocks_);
      backend_.CopyBytes(slots_.data, &drafting.slots[first], count * int64_t{sizeof(int32_t)});
      ProposeTogether(drafting.drafts.subspan(first, count), drafting.sequences);
    }
  }

  void Observe(int64_t layer, const Batch& batch, Matrix<const float> residual) override {
    const auto tap = std::ranges::find(drafter_.taps, layer);
    if (tap == drafter_.taps.end()) return;
    backend_.HcMean(residual, model_.hidden, batch.OwnOf(taps_),
                    (tap - drafter_.taps.begin()) * model_.hidden);
  }

  void Conclude(const Batch& batch) override {
    const Matrix<float> x = batch.OwnOf(to_context_.output);
    backend_.Linear(batch.OwnOf(taps_), to_context_.weight, {}, 1, x);
    backend_.PrepareRows(x, {x.cols, x.cols, context_norm_, model_.norm_epsilon}, batch.own_rows());
    layers_.Remember(batch, x);
  }

 private:
  // Rows are ordered by draft block. Sampling's buffers are ordered by position in the block, and
  // within that by block.
  void ProposeTogether(std::span<const Draft> drafts, const kernels::Sequences& sequences) {
    using kernels::TokenRow;
    const int64_t blocks = std::ssize(drafts);
    const int32_t places = std::ranges::max(drafts, {}, &Draft::most).most;
    for (int64_t b = 0; b < blocks; ++b) {
      const auto& [slot, sampling, most] = drafts[b];
      for (int32_t place = 0; place < drafter_.block; ++place) {
        const auto row = static_cast<int32_t>(b * drafter_.block + place);
        rows_[row] = {slot, place == 0 ? TokenRow::kContinue : drafter_.noise_token,
                      TokenRow::Ahead(place)};
        predecessors_[place * blocks + b] = {slot, TokenRow::kContinue, TokenRow::Ahead(0)};
        requests_[place * blocks + b] = {
            .row = row, .sampling = {.temperature = sampling.temperature, .seed = sampling.seed}};
      }
    }
    backend_.Upload(device_rows_, rows_);
    backend_.Upload(device_predecessors_, predecessors_);
    backend_.Upload(device_requests_, requests_);
    run_graph_(Mix(Mix(MixText(0, "DSpark"), blocks), places),
               [&] { Enqueue(blocks, places, sequences); });
  }

  void Enqueue(int64_t blocks, int64_t places, const kernels::Sequences& sequences) const {
    Batch batch = batch_;
    batch.rows = device_rows_.First(blocks * drafter_.block);
    backend_.ResolveRows(device_rows_.First(batch.rows.size), sequences);
    const kernels::TypedInput hidden =
        layers_.Run({&batch, 1}, {}, [](int64_t, const Batch&, Matrix<const float>) {});
    const Matrix<float> input = Shaped(head_input_, places * blocks, model_.hidden);
    const Matrix<float> block_logits = Shaped(block_logits_, input.rows, vocabulary_.size());
    backend_.GatherRows(hidden, device_requests_.First(input.rows), input);
    backend_.Linear(input, head_, {}, model_.logit_scale, block_logits);

    const Matrix<float> markov = Shaped(markov_input_, blocks, drafter_.markov_rank);
    const Matrix<float> previous = Shaped(previous_, input.rows, markov.cols);
    const Matrix<float> logits = Shaped(logits_, blocks, vocabulary_.size());
    for (int64_t first = 0; first < input.rows; first += blocks) {
      const DeviceSpan<kernels::TokenRow> predecessors = device_predecessors_.Slice(first, blocks);
      backend_.ResolveRows(predecessors, first == 0 ? sequences : sampled_);
      backend_.Embed(markov_embedding_, vocabulary_, predecessors, markov);
      batch.reducer->Gather(batch, markov);
      backend_.CopyBytes(previous.Row(first), markov.data,
                         markov.Flat().size * int64_t{sizeof(float)});
      backend_.Linear(markov, markov_head_, {block_logits.Row(first), logits.Flat().size}, 1,
                      logits);
      sampler_.Run({logits, vocabulary_, device_requests_.Slice(first, blocks), batch.rows},
                   std::span(requests_).subspan(first, blocks), sampled_,
                   device_chosen_.Slice(first, blocks), {}, batch.digest);
    }

    backend_.GatherRows(layers_.Unnormed(batch), device_requests_.First(input.rows), input);
    backend_.KeepConfident({slots_.First(blocks), device_chosen_.First(input.rows), input, previous,
                            confidence_, least_chance_.data},
                           confidences_, sequences);
  }

  kernels::Backend& backend_;
  GraphRunner run_graph_;
  const model::ModelDescription& model_;
  const model::DraftModel& drafter_;
  Batch batch_;
  Extent<Vocabulary> vocabulary_;
  int64_t most_blocks_;

  LayerStack layers_;
  Sampler sampler_;
  Linear to_context_;
  DeviceSpan<const float> context_norm_;
  kernels::Weight head_;
  kernels::Weight markov_embedding_;
  kernels::Weight markov_head_;
  DeviceSpan<const float> confidence_;

  DeviceSpan<int32_t> slots_;
  DeviceSpan<float> least_chance_;
  DeviceSpan<float> confidences_;
  DeviceSpan<float> previous_;  // The Markov embedding of the token before each guess.
  Matrix<float> taps_;
  DeviceSpan<float> head_input_;
  DeviceSpan<float> block_logits_;
  DeviceSpan<float> markov_input_;
  DeviceSpan<float> logits_;
  DeviceSpan<kernels::TokenRow> device_rows_;
  DeviceSpan<kernels::TokenRow> device_predecessors_;
  DeviceSpan<kernels::LogitRequest> device_requests_;
  DeviceSpan<ScoredToken> device_chosen_;
  kernels::Sequences
      sampled_;  // Carries each sample to the next, and leaves the model's own alone.

  std::vector<kernels::TokenRow> rows_;
  std::vector<kernels::TokenRow> predecessors_;
  std::vector<kernels::LogitRequest> requests_;
};

}  // namespace

std::unique_ptr<Drafter> MakeDsparkDrafter(const LayerContext& context, const Batch& batch,
                                           GraphRunner run_graph) {
  return std::make_unique<DsparkDrafter>(context, batch, std::move(run_graph));
}

}  // namespace ringlet::worker
