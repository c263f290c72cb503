#include "worker/forward_pass.h"

#include <algorithm>

#include "core/hash.h"

namespace ringlet {
namespace {

std::unique_ptr<Drafter> MakeDrafter(const SublayerParts& parts, const Batch& context) {
  switch (parts.capacity.speculation.method) {
    case Speculation::Method::kNgram:
      return MakeNgramDrafter(parts.capacity);
    case Speculation::Method::kDspark:
      return MakeDsparkDrafter(parts, context);
    case Speculation::Method::kNone:
      break;
  }
  return nullptr;
}

}  // namespace

ForwardPass::ForwardPass(const SublayerParts& parts, Collective& collective,
                         std::unique_ptr<Drafter> drafter)
    : backend_(parts.backend),
      model_(parts.model),
      capacity_(parts.capacity),
      vocabulary_(parts.shard.vocabulary),
      head_(HeadOf(parts)),
      engram_(model_.engram ? std::make_unique<EngramMemory>(parts) : nullptr),
      layers_(parts, {0, model_.depth(), capacity_.max_num_batched_tokens}, engram_.get()),
      space_(backend_, model_, parts.shard, capacity_),
      epilogue_(MakeEpilogue(backend_, collective, model_.hidden, capacity_)),
      context_{{}, {}, space_, collective, *epilogue_},
      drafter_(drafter ? std::move(drafter) : MakeDrafter(parts, context_)),
      sampler_(backend_, collective, capacity_.logit_rows()),
      requests_(backend_.Allocate<LogitRequest>(capacity_.max_num_batched_tokens)),
      chosen_(backend_.Allocate<ScoredToken>(capacity_.max_num_batched_tokens)),
      likeliest_(backend_.Allocate<ScoredToken>(chosen_.size * kMaxAlternatives)),
      uses_(Shaped(backend_.Allocate<TokenUse>(capacity_.max_num_seqs * vocabulary_.size()),
                   capacity_.max_num_seqs, vocabulary_.size())),
      staged_uses_(vocabulary_.size()),
      head_input_(backend_.Allocate<float>(capacity_.logit_rows() * model_.hidden)),
      logits_(backend_.Allocate<float>(capacity_.logit_rows() * vocabulary_.size())),
      step_rows_(model_, capacity_) {
  result_.verdicts.reserve(capacity_.max_num_seqs);
  result_.tokens.reserve(capacity_.max_num_batched_tokens);
  result_.alternatives.reserve(likeliest_.size);
}

const StepResult& ForwardPass::Run(const Step& step) {
  const std::span<Draft> drafts = step_rows_.OpenDrafts(step);
  if (drafter_) drafter_->Propose(drafts);
  step_rows_.Read(step);
  if (drafter_) drafter_->Read(step, step_rows_.resolved_rows());
  for (const Step::Run& run : step.runs) Prepare(run);
  if (engram_) engram_->Request(step_rows_.resolved_rows());
  const DeviceSpan<TokenRow> rows = Upload(step);
  const auto enqueue = [&] {
    backend_.ResolveRows(rows, space_.sequences);
    ChooseTokens(RunLayers(rows), rows);
  };
  // Decodes come again and again in a few shapes, and are too short to hide the cost of enqueueing.
  if (std::ranges::all_of(step.runs, [](const Step::Run& run) { return run.rows() == 1; })) {
    backend_.Repeat(KeyOfStep(), enqueue);
  } else {
    enqueue();
  }
  for (const Step::Run& run : step.runs) {
    if (run.save) CopySlot(run.slot, capacity_.max_num_seqs + *run.save);
  }

  result_.number = step.number;
  DownloadResult();
  step_rows_.Settle(result_);
  for (const Step::Run& run : step.runs) {
    if (engram_ && run.sample) engram_->Expect(step_rows_.Next(run.slot));
  }
  return result_;
}

std::vector<std::vector<int64_t>> ForwardPass::ExpertPicks() {
  std::vector<std::vector<int64_t>> picks(model_.depth());
  for (size_t layer = 0; layer < picks.size(); ++layer) {
    const DeviceSpan<const int64_t> on_device = layers_.sublayers()[2 * layer + 1]->expert_picks();
    picks[layer].resize(on_device.size);
    backend_.Download(picks[layer].data(), on_device);
  }
  backend_.Synchronize();
  return picks;
}

void ForwardPass::Prepare(const Step::Run& run) {
  if (run.restore) CopySlot(capacity_.max_num_seqs + *run.restore, run.slot);
  if (!run.uses) return;
  std::ranges::fill(staged_uses_, TokenUse{});
  for (const auto& [token, use] : *run.uses) {
    if (vocabulary_.contains(token)) staged_uses_[token - vocabulary_.begin] = use;
  }
  backend_.Upload(DeviceSpan<TokenUse>{uses_.Row(run.slot), uses_.cols}, staged_uses_);
  backend_.Synchronize();  // Once for a sequence, which spares the host a row for each slot.
}

void ForwardPass::CopySlot(int64_t from, int64_t to) {
  layers_.CopySlot(from, to);
  if (drafter_) drafter_->CopySlot(from, to);
  if (engram_) engram_->CopySlot(from, to);
}

void ForwardPass::DownloadResult() {
  const std::span requests = step_rows_.requests();
  const bool listed = std::ranges::any_of(requests, &LogitRequest::alternatives);
  std::vector<ScoredToken>& alternatives = result_.alternatives;
  result_.tokens.resize(requests.size());
  alternatives.resize(listed ? requests.size() * kMaxAlternatives : 0);
  backend_.Download(result_.tokens.data(), chosen_.First(std::ssize(requests)));
  backend_.Download(alternatives.data(), likeliest_.First(std::ssize(alternatives)));
  backend_.Download(&result_.digest, space_.digest);
  backend_.Synchronize();
}

uint64_t ForwardPass::KeyOfStep() const {
  uint64_t key = Mix(Mix(0, step_rows_.rows().size()), step_rows_.deep_rows());
  for (std::span rest = step_rows_.requests(); !rest.empty();) {
    const size_t count = std::min<size_t>(capacity_.logit_rows(), rest.size());
    key = Mix(key, Sampler::KeyOf(rest.first(count)));
    rest = rest.subspan(count);
  }
  return key;
}

DeviceSpan<TokenRow> ForwardPass::Upload(const Step& step) {
  const Matrix<int32_t> table = space_.sequences.pages;
  for (const Step::Run& run : step.runs) {
    backend_.Upload(
        table.Flat().Slice(run.slot * table.cols + run.first_page, std::ssize(run.pages)),
        run.pages);
  }
  backend_.Upload(requests_, step_rows_.requests());
  return backend_.Upload(space_.rows, step_rows_.rows());
}

Matrix<const float> ForwardPass::RunLayers(DeviceSpan<const TokenRow> rows) {
  const std::optional<Shortcut>& shortcut = step_rows_.shortcut();
  const Matrix<const float> hidden =
      layers_.Run(context_.With(rows), {shortcut ? shortcut->layer : -1, step_rows_.deep_rows()},
                  [&](int64_t layer, Matrix<const float> state) {
                    if (drafter_) drafter_->Observe(layer, state);
                  });
  if (drafter_) drafter_->Conclude(rows.First(hidden.rows));
  return hidden;
}

void ForwardPass::ChooseTokens(Matrix<const float> hidden, DeviceSpan<const TokenRow> rows) {
  const int64_t total = std::ssize(step_rows_.requests());
  for (int64_t first = 0; first < total; first += capacity_.logit_rows()) {
    const int64_t count = std::min(capacity_.logit_rows(), total - first);
    const DeviceSpan<const LogitRequest> requests = requests_.Slice(first, count);
    const Matrix<float> input = Shaped(head_input_, count, model_.hidden);
    const Matrix<float> logits = Shaped(logits_, count, vocabulary_.size());
    backend_.GatherRows(hidden, requests, input);
    backend_.Project(input, head_, {}, model_.logit_scale, logits);
    sampler_.Run({logits, vocabulary_, requests, rows, uses_},
                 step_rows_.requests().subspan(first, count), space_.sequences,
                 chosen_.Slice(first, count),
                 {&likeliest_[first * kMaxAlternatives], count, kMaxAlternatives}, space_.digest);
  }
}

}  // namespace ringlet
