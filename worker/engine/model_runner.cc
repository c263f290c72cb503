#include "worker/engine/model_runner.h"

#include <algorithm>

#include "core/hash.h"
#include "worker/engine/handover.h"

namespace ringlet::worker {
namespace {

using model::PartKind;

std::unique_ptr<Drafter> MakeDrafter(const LayerContext& context, const Batch& empty_batch,
                                     GraphRunner run_graph) {
  switch (context.engine.speculation.method) {
    case Speculation::Method::kNgram:
      return MakeNgramDrafter(context.backend, context.engine.speculation,
                              context.memory.Of(PartKind::kDrafter));
    case Speculation::Method::kDspark:
      return MakeDsparkDrafter(context, empty_batch, std::move(run_graph));
    case Speculation::Method::kMtp:
      return MakeMtpDrafter(context, empty_batch, std::move(run_graph));
    case Speculation::Method::kNone:
      break;
  }
  return nullptr;
}

DeviceSpan<int64_t> ExpertTokensOf(const EngineMemory& memory, int64_t layer) {
  return memory.Of(PartKind::kExperts, layer).Span<int64_t>("token_counts");
}

void ZeroOthersRows(kernels::Device& device, const Batch& batch, Matrix<std::byte> step) {
  const DeviceSpan<std::byte> all = batch.Of(step).Flat();
  const DeviceSpan<std::byte> own = batch.OwnOf(step).Flat();
  const int64_t before = own.data - all.data;
  device.Zero(all.First(before));
  device.Zero(all.Slice(before + own.size, all.size - before - own.size));
}

}  // namespace

ModelRunner::ModelRunner(const RankModel& rank, Collective& collective,
                         std::unique_ptr<Drafter> drafter)
    : backend_(rank.backend),
      model_(rank.model),
      engine_(rank.engine),
      vocabulary_(rank.shard.vocabulary),
      memory_(backend_, model::PartsOf(rank.setup()), engine_, rank.pages),
      engram_(model_.engram ? std::make_unique<EngramMemory>(LayerContext{rank, memory_})
                            : nullptr),
      layers_({rank, memory_}, {0, model_.depth()}, engram_.get()),
      head_{HeadOf(rank), memory_.Of(PartKind::kHead).Rows("logits")},
      sampler_(backend_, collective, memory_.Of(PartKind::kSampler)),
      masker_({rank, memory_}),
      input_(model_, engine_),
      pending_{PendingResult(engine_), PendingResult(engine_)} {
  const PartBuffers& buffers = memory_.Of(PartKind::kRunner);
  const int64_t slots = engine_.max_num_seqs;
  const Matrix<int32_t> table =
      Shaped(buffers.Span<int32_t>("block_table"), slots + 1, engine_.pages_per_sequence());
  sequences_ = {buffers.Span<int32_t>("last_tokens"), buffers.Span<int32_t>("lengths"),
                table.Slice(-kernels::TokenRow::kNoSlot, slots),
                Shaped(buffers.Span<int32_t>("drafts"), slots, engine_.speculation.max_drafts)};
  drafting_slots_ = buffers.Span<int32_t>("drafting_slots");
  rows_ = buffers.Span<kernels::TokenRow>("rows");
  offsets_ = buffers.Span<int32_t>("offsets");
  requests_ = buffers.Span<kernels::LogitRequest>("requests");
  head_input_ =
      Shaped(memory_.Of(PartKind::kHead).Span("input"), engine_.logit_rows(), model_.hidden);
  results_ = {buffers.Span<ScoredToken>("chosen"), buffers.Rows<ScoredToken>("top_tokens"),
              buffers.Span<uint64_t>("digest")};
  penalties_ = Shaped(buffers.Span<PenaltyState>("penalties"), slots, vocabulary_.size());
  staged_penalties_ = buffers.HostSpan<PenaltyState>("staged_penalties");

  reducer_ = engine_.exact ? MakeExactReducer(backend_, buffers.Rows<int64_t>("exact_sums"))
                           : MakeFloatReducer(backend_);
  empty_batch_ = {.block_table = sequences_.pages,
                  .digest = results_.digest,
                  .collective = &collective,
                  .reducer = reducer_.get()};
  if (!engine_.exact) empty_batch_.gemm_inputs = Passing::kMayRound;
  drafter_ = drafter ? std::move(drafter)
                     : MakeDrafter({rank, memory_}, empty_batch_,
                                   std::bind_front(&ModelRunner::RunGraph, this));
  if (engine_.snapshot_pages > 0) snapshots_.emplace(backend_, memory_, engine_);

  staged_slots_.reserve(slots);
  drafted_.resize(sequences_.drafts.Flat().size);
  for (int64_t layer = 0; layer < model_.depth(); ++layer)
    expert_tokens_.emplace_back(ExpertTokensOf(memory_, layer).size);
}

void ModelRunner::Launch(const Step& step, bool counts_experts) {
  RINGLET_CHECK(launched() < kMostLaunched);
  const std::span<Draft> drafts = input_.Open(step);
  // A drafter may write to pages that this step brings, which may be those of a snapshot in it.
  for (const Step::Run& run : step.runs) Prepare(run);
  ProposeDrafts(drafts, step.least_chance);
  input_.Read(step);
  // Decode steps repeat a few shapes and are too short to hide launch costs: use a CUDA graph.
  const bool only_decodes = step.only_decodes();
  if (only_decodes && backend_.queue() != nullptr && !engine_.enforce_eager) input_.PadToBucket();
  if (!input_.masked_rows().empty()) masker_.Plan(step, input_.masked_rows());

  backend_.Upload(requests_, input_.requests());
  if (drafter_) drafter_->Expect(input_.next_tokens());
  Batch whole = empty_batch_;
  whole.rows = backend_.Upload(rows_, input_.rows());
  whole.offsets = backend_.Upload(offsets_, input_.offsets());
  const auto enqueue = [&] { Enqueue(whole, only_decodes); };
  only_decodes ? RunGraph(GraphKey(), enqueue) : enqueue();

  // Before the result, since what a step has reported must outlast the ring.
  for (const Step::Run& run : step.runs) {
    if (snapshots_) snapshots_->SaveIfDue(run, sequences_.lengths);
  }
  for (int64_t layer = 0; counts_experts && layer < model_.depth(); ++layer)
    backend_.Download(expert_tokens_[layer].data(), ExpertTokensOf(memory_, layer));
  Pending(launches_).Request(backend_, step.number, input_, results_);
  ++launches_;
}

bool ModelRunner::Await(FunctionRef<bool()> give_up) {
  kernels::DeviceQueue* queue = backend_.queue();
  return queue == nullptr || queue->Await(Pending(collections_).mark(), give_up);
}

const StepResult& ModelRunner::Collect() {
  RINGLET_CHECK(launched() > 0);
  // After the last, the links must be idle too.
  if (launched() == 1) backend_.Synchronize();
  Await([] { return false; });
  return Pending(collections_++).Take(input_);
}

void ModelRunner::HandOver(const Step::Handover& handover) {
  RINGLET_CHECK(launched() == 0);
  HandOverPages(handover, backend_, *empty_batch_.collective, memory_);
}

void ModelRunner::LookAhead(const Step& step) const {
  for (const Step::Run& run : step.runs) {
    if (engram_) engram_->Prefetch(run.tokens, run.position);
  }
}

void ModelRunner::ProposeDrafts(std::span<Draft> drafts, float least_chance) {
  if (drafts.empty()) return;
  staged_slots_.clear();
  for (const Draft& draft : drafts) staged_slots_.push_back(draft.slot);
  const DeviceSpan<const int32_t> slots = backend_.Upload(drafting_slots_, staged_slots_);
  drafter_->Propose({drafts, slots, least_chance, sequences_});
  // To a GPU an idle row costs next to nothing, and a wait costs much. For a CPU it is the reverse.
  if (backend_.queue() != nullptr) return;
  backend_.Download(drafted_.data(), sequences_.drafts.Flat());
  for (Draft& draft : drafts) {
    const int32_t* first = &drafted_[draft.slot * sequences_.drafts.cols];
    draft.most = static_cast<int32_t>(
        std::find(first, first + draft.most, kernels::TokenRow::kIdle) - first);
  }
}

void ModelRunner::Prepare(const Step::Run& run) {
  const Matrix<int32_t> table = sequences_.pages;
  backend_.Upload(table.Flat().Slice(run.slot * table.cols + run.first_page, std::ssize(run.pages)),
                  run.pages);
  if (!run.restore.empty()) snapshots_->Restore(run);
  if (!run.penalties) return;
  std::ranges::fill(staged_penalties_, PenaltyState{});
  for (const auto& [token, state] : *run.penalties) {
    if (vocabulary_.contains(token)) staged_penalties_[token - vocabulary_.begin] = state;
  }
  backend_.Upload(DeviceSpan<PenaltyState>{penalties_.Row(run.slot), penalties_.cols},
                  staged_penalties_);
}

uint64_t ModelRunner::GraphKey() const {
  uint64_t key =
      Mix(Mix(input_.masked_rows().empty() ? 0 : 1, input_.rows().size()), input_.deep_rows());
  for (std::span rest = input_.requests(); !rest.empty();) {
    const size_t count = std::min<size_t>(engine_.logit_rows(), rest.size());
    key = Mix(key, Sampler::KeyOf(rest.first(count)));
    rest = rest.subspan(count);
  }
  return key;
}

void ModelRunner::RunGraph(uint64_t key, FunctionRef<void()> enqueue) {
  if (engine_.enforce_eager) return enqueue();
  backend_.RunGraph(key, enqueue);
}

std::span<Batch> ModelRunner::Divide(const Batch& whole, bool only_decodes) {
  const int64_t rows = whole.rows.size;
  const int ranks = whole.collective->ranks();
  halves_.front() = whole;
  if (only_decodes || ranks == 1 || rows < engine_.least_owned_rows)
    return std::span(halves_).first(1);
  const int64_t count = rows >= engine_.least_overlapped_rows ? 2 : 1;
  const int64_t each = RoundUp(DivideUp(rows, count), Batch::kRowUnit);
  for (int64_t i = 0; i < count; ++i) {
    Batch& half = halves_[i] = whole;
    half.first_row = i * each;
    half.rows = whole.rows.Slice(half.first_row, std::clamp<int64_t>(rows - i * each, 0, each));
    half.share = RoundUp(DivideUp(each, ranks), Batch::kRowUnit);
  }
  return std::span(halves_).first(count);
}

void ModelRunner::Enqueue(const Batch& whole, bool only_decodes) {
  backend_.ResolveRows(rows_.First(whole.rows.size), sequences_);
  if (engram_) engram_->Request(whole.rows);
  const bool masked = !input_.masked_rows().empty();
  if (masked) masker_.Begin(whole.rows);
  const std::span<Batch> halves = Divide(whole, only_decodes);
  const std::optional<model::Shortcut>& shortcut = input_.shortcut();
  const kernels::TypedOutput hidden =
      layers_.Run(halves, {shortcut ? shortcut->layer : -1, input_.deep_rows()},
                  [&](int64_t layer, const Batch& batch, Matrix<const float> residual) {
                    if (drafter_) drafter_->Observe(layer, batch, residual);
                  });
  for (const Batch& half : halves) {
    if (half.share > 0 && !input_.requests().empty())
      ZeroOthersRows(backend_, half, hidden.As<std::byte>());
    if (drafter_) drafter_->Conclude(half);
  }
  ChooseTokens(hidden, whole,
               masked ? masker_.End(std::ssize(input_.requests())) : Matrix<const uint32_t>());
  if (drafter_) drafter_->Follow({halves, hidden, results_.chosen, sequences_.lengths});
}

void ModelRunner::ChooseTokens(kernels::TypedInput hidden, const Batch& whole,
                               Matrix<const uint32_t> masks) {
  const int64_t total = std::ssize(input_.requests());
  for (int64_t first = 0; first < total; first += engine_.logit_rows()) {
    const int64_t count = std::min(engine_.logit_rows(), total - first);
    const DeviceSpan<const kernels::LogitRequest> requests = requests_.Slice(first, count);
    backend_.GatherRows(hidden, requests, head_input_.Top(count));
    if (halves_.front().share >
        0) {  // Only these few rows need to leave their owners, bit for bit.
      whole.collective->AllReduce(DeviceSpan<int64_t>{reinterpret_cast<int64_t*>(head_input_.data),
                                                      DivideUp(count * head_input_.cols, 2)});
    }
    const Matrix<float> logits = head_.Run(backend_, head_input_.Top(count), model_.logit_scale);
    sampler_.Run({logits, vocabulary_, requests, whole.rows, penalties_, masks},
                 input_.requests().subspan(first, count), sequences_,
                 results_.chosen.Slice(first, count), results_.top_tokens.Slice(first, count),
                 whole.digest);
  }
}

}  // namespace ringlet::worker
