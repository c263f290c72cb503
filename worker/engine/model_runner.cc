#include "worker/engine/model_runner.h"

#include <algorithm>

#include "core/hash.h"

namespace ringlet::worker {
namespace {

std::unique_ptr<Drafter> MakeDrafter(const SublayerParts& parts, const Batch& context) {
  switch (parts.engine.speculation.method) {
    case Speculation::Method::kNgram:
      return MakeNgramDrafter(parts.engine);
    case Speculation::Method::kDspark:
      return MakeDsparkDrafter(parts, context);
    case Speculation::Method::kNone:
      break;
  }
  return nullptr;
}

}  // namespace

ModelRunner::ModelRunner(const SublayerParts& parts, Collective& collective,
                         std::unique_ptr<Drafter> drafter)
    : backend_(parts.backend),
      model_(parts.model),
      engine_(parts.engine),
      vocabulary_(parts.shard.vocabulary),
      head_(HeadOf(parts)),
      engram_(model_.engram ? std::make_unique<EngramMemory>(parts) : nullptr),
      layers_(parts, {0, model_.depth(), engine_.max_num_batched_tokens}, engram_.get()),
      space_(backend_, model_, parts.shard, engine_),
      reducer_(MakeReducer(backend_, collective, model_.hidden, engine_)),
      context_{{}, {}, space_, collective, *reducer_},
      drafter_(drafter ? std::move(drafter) : MakeDrafter(parts, context_)),
      sampler_(backend_, collective, engine_.logit_rows()),
      requests_(backend_.Allocate<kernels::LogitRequest>(engine_.max_num_batched_tokens)),
      chosen_(backend_.Allocate<ScoredToken>(engine_.max_num_batched_tokens)),
      top_tokens_(backend_.Allocate<ScoredToken>(chosen_.size * kMaxTopLogprobs)),
      penalties_(Shaped(backend_.Allocate<PenaltyState>(engine_.max_num_seqs * vocabulary_.size()),
                        engine_.max_num_seqs, vocabulary_.size())),
      staged_penalties_(vocabulary_.size()),
      head_input_(backend_.Allocate<float>(engine_.logit_rows() * model_.hidden)),
      logits_(backend_.Allocate<float>(engine_.logit_rows() * vocabulary_.size())),
      step_rows_(model_, engine_) {
  result_.acceptances.reserve(engine_.max_num_seqs);
  result_.tokens.reserve(engine_.max_num_batched_tokens);
  result_.top_logprobs.reserve(top_tokens_.size);
}

const StepResult& ModelRunner::Run(const Step& step) {
  const std::span<Draft> drafts = step_rows_.OpenDrafts(step);
  if (drafter_) drafter_->Propose(drafts);
  step_rows_.Read(step);
  if (drafter_) drafter_->Read(step, step_rows_.resolved_rows());
  for (const Step::Run& run : step.runs) Prepare(run);
  if (engram_) engram_->Request(step_rows_.resolved_rows());
  const DeviceSpan<kernels::TokenRow> rows = Upload(step);
  const auto enqueue = [&] {
    backend_.ResolveRows(rows, space_.sequences);
    ChooseTokens(RunLayers(rows), rows);
  };
  // Decodes come again and again in a few shapes, and are too short to hide the cost of enqueueing.
  if (std::ranges::all_of(step.runs, [](const Step::Run& run) { return run.rows() == 1; })) {
    backend_.RunGraph(KeyOfStep(), enqueue);
  } else {
    enqueue();
  }
  for (const Step::Run& run : step.runs) {
    if (run.save) CopySlot(run.slot, engine_.max_num_seqs + *run.save);
  }

  result_.number = step.number;
  DownloadResult();
  step_rows_.Settle(result_);
  for (const Step::Run& run : step.runs) {
    if (engram_ && run.sample) engram_->Expect(step_rows_.Next(run.slot));
  }
  return result_;
}

std::vector<std::vector<int64_t>> ModelRunner::ExpertTokenCounts() {
  std::vector<std::vector<int64_t>> assignments(model_.depth());
  for (size_t layer = 0; layer < assignments.size(); ++layer) {
    const DeviceSpan<const int64_t> on_device =
        layers_.sublayers()[2 * layer + 1]->expert_token_counts();
    assignments[layer].resize(on_device.size);
    backend_.Download(assignments[layer].data(), on_device);
  }
  backend_.Synchronize();
  return assignments;
}

void ModelRunner::Prepare(const Step::Run& run) {
  if (run.restore) CopySlot(engine_.max_num_seqs + *run.restore, run.slot);
  if (!run.penalties) return;
  std::ranges::fill(staged_penalties_, PenaltyState{});
  for (const auto& [token, use] : *run.penalties) {
    if (vocabulary_.contains(token)) staged_penalties_[token - vocabulary_.begin] = use;
  }
  backend_.Upload(DeviceSpan<PenaltyState>{penalties_.Row(run.slot), penalties_.cols},
                  staged_penalties_);
  backend_.Synchronize();  // Once for a sequence, which spares the host a row for each slot.
}

void ModelRunner::CopySlot(int64_t from, int64_t to) {
  layers_.CopySlot(from, to);
  if (drafter_) drafter_->CopySlot(from, to);
  if (engram_) engram_->CopySlot(from, to);
}

void ModelRunner::DownloadResult() {
  const std::span requests = step_rows_.requests();
  const bool listed = std::ranges::any_of(requests, &kernels::LogitRequest::top_logprobs);
  std::vector<ScoredToken>& top_logprobs = result_.top_logprobs;
  result_.tokens.resize(requests.size());
  top_logprobs.resize(listed ? requests.size() * kMaxTopLogprobs : 0);
  backend_.Download(result_.tokens.data(), chosen_.First(std::ssize(requests)));
  backend_.Download(top_logprobs.data(), top_tokens_.First(std::ssize(top_logprobs)));
  backend_.Download(&result_.digest, space_.digest);
  backend_.Synchronize();
}

uint64_t ModelRunner::KeyOfStep() const {
  uint64_t key = Mix(Mix(0, step_rows_.rows().size()), step_rows_.deep_rows());
  for (std::span rest = step_rows_.requests(); !rest.empty();) {
    const size_t count = std::min<size_t>(engine_.logit_rows(), rest.size());
    key = Mix(key, Sampler::KeyOf(rest.first(count)));
    rest = rest.subspan(count);
  }
  return key;
}

DeviceSpan<kernels::TokenRow> ModelRunner::Upload(const Step& step) {
  const Matrix<int32_t> table = space_.sequences.pages;
  for (const Step::Run& run : step.runs) {
    backend_.Upload(
        table.Flat().Slice(run.slot * table.cols + run.first_page, std::ssize(run.pages)),
        run.pages);
  }
  backend_.Upload(requests_, step_rows_.requests());
  return backend_.Upload(space_.rows, step_rows_.rows());
}

Matrix<const float> ModelRunner::RunLayers(DeviceSpan<const kernels::TokenRow> rows) {
  const std::optional<Shortcut>& shortcut = step_rows_.shortcut();
  const Matrix<const float> hidden =
      layers_.Run(context_.With(rows), {shortcut ? shortcut->layer : -1, step_rows_.deep_rows()},
                  [&](int64_t layer, Matrix<const float> state) {
                    if (drafter_) drafter_->Observe(layer, state);
                  });
  if (drafter_) drafter_->Conclude(rows.First(hidden.rows));
  return hidden;
}

void ModelRunner::ChooseTokens(Matrix<const float> hidden,
                               DeviceSpan<const kernels::TokenRow> rows) {
  const int64_t total = std::ssize(step_rows_.requests());
  for (int64_t first = 0; first < total; first += engine_.logit_rows()) {
    const int64_t count = std::min(engine_.logit_rows(), total - first);
    const DeviceSpan<const kernels::LogitRequest> requests = requests_.Slice(first, count);
    const Matrix<float> input = Shaped(head_input_, count, model_.hidden);
    const Matrix<float> logits = Shaped(logits_, count, vocabulary_.size());
    backend_.GatherRows(hidden, requests, input);
    backend_.Linear(input, head_, {}, model_.logit_scale, logits);
    sampler_.Run({logits, vocabulary_, requests, rows, penalties_},
                 step_rows_.requests().subspan(first, count), space_.sequences,
                 chosen_.Slice(first, count),
                 {&top_tokens_[first * kMaxTopLogprobs], count, kMaxTopLogprobs}, space_.digest);
  }
}

}  // namespace ringlet::worker
