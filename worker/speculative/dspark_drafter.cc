#include <algorithm>
#include <vector>

#include "core/hash.h"
#include "worker/engine/layer_stack.h"
#include "worker/sampling/sampler.h"
#include "worker/speculative/drafter.h"

namespace ringlet::worker {
namespace {

// One pass of the drafter's layers gives the logits of a whole block. The tokens are then drawn in
// turn, each after a small correction for the one before it.
//
// They are drawn with the noise that the model will use in their places, so wherever the two
// distributions are alike, the draws agree. Filters would cost more exchanges than they save.
class DsparkDrafter final : public Drafter {
 public:
  DsparkDrafter(const SublayerParts& parts, const Batch& context)
      : backend_(parts.backend),
        model_(parts.model),
        drafter_(*model_.drafter),
        context_(context),
        vocabulary_(parts.shard.vocabulary),
        most_rows_(parts.engine.logit_rows()),
        most_blocks_(most_rows_ / drafter_.block),
        layers_(parts, {drafter_.first_layer, std::ssize(model_.layers), most_rows_}, nullptr),
        to_context_(parts.weights.MatrixOf(model::Role::kDraftContext, drafter_.first_layer)),
        context_norm_(parts.weights.VectorOf(model::Role::kDraftContextNorm, drafter_.first_layer)),
        head_(HeadOf(parts)),
        markov_embedding_(
            parts.weights.MatrixOf(model::Role::kMarkovEmbedding, drafter_.first_layer)),
        markov_head_(parts.weights.MatrixOf(model::Role::kMarkovHead, drafter_.first_layer)),
        sampler_(backend_, context.collective, most_blocks_),
        taps_(backend_.Allocate<float>(parts.engine.max_num_batched_tokens * to_context_.cols)),
        head_input_(backend_.Allocate<float>(most_rows_ * model_.hidden)),
        block_logits_(backend_.Allocate<float>(most_rows_ * vocabulary_.size())),
        markov_input_(backend_.Allocate<float>(RoundUp(most_blocks_ * drafter_.markov_rank, 2))),
        logits_(backend_.Allocate<float>(most_blocks_ * vocabulary_.size())),
        device_predecessors_(backend_.Allocate<kernels::TokenRow>(most_rows_)),
        device_requests_(backend_.Allocate<kernels::LogitRequest>(most_rows_)),
        device_chosen_(backend_.Allocate<ScoredToken>(most_rows_)),
        sampled_{backend_.Allocate<int32_t>(parts.engine.max_num_seqs),
                 backend_.Allocate<int32_t>(parts.engine.max_num_seqs)},
        rows_(most_rows_),
        predecessors_(most_rows_),
        requests_(most_rows_),
        chosen_(most_rows_) {}

  void Propose(std::span<Draft> drafts) override {
    while (!drafts.empty()) {
      const size_t count = std::min<size_t>(drafts.size(), most_blocks_);
      ProposeTogether(drafts.first(count));
      drafts = drafts.subspan(count);
    }
  }

  void Observe(int64_t layer, Matrix<const float> state) override {
    const auto tap = std::ranges::find(drafter_.taps, layer);
    if (tap == drafter_.taps.end()) return;
    backend_.HcMean(state, model_.hidden, Shaped(taps_, state.rows, to_context_.cols),
                    (tap - drafter_.taps.begin()) * model_.hidden);
  }

  void Conclude(DeviceSpan<const kernels::TokenRow> rows) override {
    const Matrix<float> x = Shaped(context_.space.update, rows.size, model_.hidden);
    backend_.Linear(Shaped(taps_, rows.size, to_context_.cols), to_context_, {}, 1, x);
    backend_.PrepareRows(x, {x.cols, x.cols, context_norm_, model_.norm_epsilon}, rows);
    for (const std::unique_ptr<Sublayer>& sublayer : layers_.sublayers()) {
      sublayer->Remember(context_.With(rows), x);
    }
  }

  void CopySlot(int64_t from, int64_t to) override { layers_.CopySlot(from, to); }

 private:
  // Rows go block by block. All that concerns a draw goes place by place, and within that by block.
  void ProposeTogether(std::span<Draft> drafts) {
    const int64_t blocks = std::ssize(drafts);
    const int32_t places = std::ranges::max(drafts, {}, &Draft::most).most;
    for (int64_t b = 0; b < blocks; ++b) {
      const auto [slot, token, position] = drafts[b].last;
      const Sampling& sampling = drafts[b].sampling;
      for (int32_t place = 0; place < drafter_.block; ++place) {
        const auto row = static_cast<int32_t>(b * drafter_.block + place);
        rows_[row] = {slot, place == 0 ? token : drafter_.noise_token, position + place};
        predecessors_[place * blocks + b] = {slot,
                                             place == 0 ? token : kernels::TokenRow::kContinue};
        requests_[place * blocks + b] = {
            .row = row, .sampling = {.temperature = sampling.temperature, .seed = sampling.seed}};
      }
    }
    backend_.Upload(context_.space.rows, rows_);
    backend_.Upload(device_predecessors_, predecessors_);
    backend_.Upload(device_requests_, requests_);
    backend_.RunGraph(Mix(Mix(MixText(0, "DSpark"), blocks), places),
                      [&] { Enqueue(blocks, places); });
    backend_.Download(chosen_.data(), device_chosen_);
    backend_.Synchronize();

    for (int64_t b = 0; b < blocks; ++b) {
      for (Draft& draft = drafts[b]; draft.count < draft.most; ++draft.count) {
        draft.tokens[draft.count] = chosen_[draft.count * blocks + b].id;
      }
    }
  }

  void Enqueue(int64_t blocks, int64_t places) const {
    const DeviceSpan<const kernels::TokenRow> rows =
        context_.space.rows.First(blocks * drafter_.block);
    const Matrix<const float> hidden =
        layers_.Run(context_.With(rows), {}, [](int64_t, Matrix<const float>) {});
    const Matrix<float> input = Shaped(head_input_, places * blocks, model_.hidden);
    const Matrix<float> block_logits = Shaped(block_logits_, input.rows, vocabulary_.size());
    backend_.GatherRows(hidden, device_requests_.First(input.rows), input);
    backend_.Linear(input, head_, {}, model_.logit_scale, block_logits);

    const Matrix<float> markov = Shaped(markov_input_, blocks, drafter_.markov_rank);
    const Matrix<float> logits = Shaped(logits_, blocks, vocabulary_.size());
    for (int64_t first = 0; first < input.rows; first += blocks) {
      const DeviceSpan<kernels::TokenRow> predecessors = device_predecessors_.Slice(first, blocks);
      backend_.ResolveRows(predecessors, sampled_);
      backend_.Embed(markov_embedding_, vocabulary_, predecessors, markov);
      context_.reducer.Gather(markov.Flat());
      backend_.Linear(markov, markov_head_, {block_logits.Row(first), logits.Flat().size}, 1,
                      logits);
      sampler_.Run({logits, vocabulary_, device_requests_.Slice(first, blocks), rows},
                   std::span(requests_).subspan(first, blocks), sampled_,
                   device_chosen_.Slice(first, blocks), {}, context_.space.digest);
    }
  }

  kernels::Backend& backend_;
  const model::ModelDescription& model_;
  const model::DraftModel& drafter_;
  Batch context_;
  Extent<Vocabulary> vocabulary_;
  int64_t most_rows_;
  int64_t most_blocks_;

  LayerStack layers_;
  kernels::Weight to_context_;
  DeviceSpan<const float> context_norm_;
  kernels::Weight head_;
  kernels::Weight markov_embedding_;
  kernels::Weight markov_head_;
  Sampler sampler_;

  DeviceSpan<float> taps_;
  DeviceSpan<float> head_input_;
  DeviceSpan<float> block_logits_;
  DeviceSpan<float> markov_input_;
  DeviceSpan<float> logits_;
  DeviceSpan<kernels::TokenRow> device_predecessors_;
  DeviceSpan<kernels::LogitRequest> device_requests_;
  DeviceSpan<ScoredToken> device_chosen_;
  kernels::Sequences sampled_;  // Carries each draw to the next, and leaves the model's own alone.

  std::vector<kernels::TokenRow> rows_;
  std::vector<kernels::TokenRow> predecessors_;
  std::vector<kernels::LogitRequest> requests_;
  std::vector<ScoredToken> chosen_;
};

}  // namespace

std::unique_ptr<Drafter> MakeDsparkDrafter(const SublayerParts& parts, const Batch& context) {
  return std::make_unique<DsparkDrafter>(parts, context);
}

}  // namespace ringlet::worker
