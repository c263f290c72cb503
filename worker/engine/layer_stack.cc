#include "worker/engine/layer_stack.h"

namespace ringlet::worker {

// The stages of one step. Each half goes through them in the order in which they are declared.
class LayerStack::Pass {
 public:
  Pass(const LayerStack& stack, std::span<Batch> halves, Narrowing narrowing, Observer observe,
       Entry entry)
      : stack_(stack),
        backend_(stack.backend_),
        halves_(halves),
        narrowing_(narrowing),
        observe_(observe),
        entry_(entry),
        sublayers_(std::ssize(stack.sublayers_)) {}

  void RunWhole() {
    Batch& batch = halves_.front();
    Embed(batch);
    for (int64_t next = 0; next < sublayers_; ++next) {
      Enter(batch, next);
      Compute(batch, next);
      Leave(batch, next);
    }
    Enter(batch, sublayers_);
  }

  // One half's reduce-scatter runs beside the other's Compute, and its all-gather beside the
  // other's Leave.
  void RunOverlapped() {
    for (Batch& half : halves_) Embed(half);
    for (const Batch& half : halves_) Enter(half, 0);
    for (int64_t turn = 0; turn < 2 * sublayers_; ++turn) {
      Batch& batch = halves_[turn % 2];
      Compute(batch, turn / 2);
      if (turn > 0) {
        backend_.Join();
        Enter(halves_[1 - turn % 2], (turn + 1) / 2);
      }
      Leave(batch, turn / 2);
    }
    backend_.Join();
    Enter(halves_[1], sublayers_);
  }

 private:
  void Embed(Batch& batch) {
    const Matrix<float> cos_sin = batch.Of(stack_.cos_sin_);
    backend_.RopeCosSin(batch.rows, stack_.frequencies_, stack_.model_.rotary.scale, cos_sin);
    batch.cos_sin = cos_sin;
    const Matrix<float> update = batch.Of(stack_.update_);
    backend_.Embed(stack_.embedding_, stack_.vocabulary_, batch.rows, update);
    SumFor(batch, 0, [&] { batch.reducer->Gather(batch, update); });
  }

  // The work on the rank's own rows, up to a sublayer or the LM head.
  void Enter(const Batch& batch, int64_t next) {
    const Matrix<float> update = batch.Of(stack_.update_);
    const kernels::TypedOutput input = batch.Of(stack_.normed_);
    const Matrix<const float> residual = stack_.residual_->Advance(
        batch, next,
        next == 0
            ? kernels::Update{entry_(batch, batch.Own(update))}
            : stack_.sublayers_[next - 1]->Conclude(batch, batch.reducer->Collect(batch, update)),
        batch.Own(input));
    if (next == sublayers_) return;
    if (next % 2 == 0) observe_(next / 2, batch, residual);
    stack_.sublayers_[next]->Project(batch, batch.Own(input));
    OnLinks([&] { stack_.sublayers_[next]->Share(batch, input); });
  }

  void Compute(Batch& batch, int64_t sublayer) {
    if (sublayer == 2 * narrowing_.layer)
      batch.continuing = std::max<int64_t>(narrowing_.rows - batch.first_row, 0);
    stack_.sublayers_[sublayer]->Compute(batch, batch.Of(stack_.normed_));
    batch = batch.Continuing();
  }

  void Leave(const Batch& batch, int64_t sublayer) {
    const Matrix<float> update = batch.Of(stack_.update_);
    stack_.sublayers_[sublayer]->Output(batch, update);
    SumFor(batch, sublayer + 1, [&] { batch.reducer->Sum(batch, update); });
    stack_.residual_->WhileSumming(batch, sublayer);
  }

  // Where ranks own rows, Engram's travel with the sum that they will be added after.
  void SumFor(const Batch& batch, int64_t next, FunctionRef<void()> sum) {
    EngramMemory* engram = stack_.engram_;
    if (engram == nullptr || batch.share == 0 || !engram->Precedes(next)) return OnLinks(sum);
    engram->Receive(next / 2, batch);
    OnLinks([&] {
      sum();
      engram->Gather(next / 2, batch);
    });
  }

  // The last transfer was the other half's, which is needed next.
  void OnLinks(FunctionRef<void()> transfer) {
    if (halves_.size() == 1) return transfer();
    backend_.Join();
    backend_.Fork(transfer);
  }

  const LayerStack& stack_;
  kernels::Backend& backend_;
  std::span<Batch> halves_;
  Narrowing narrowing_;
  Observer observe_;
  Entry entry_;
  int64_t sublayers_;
};

LayerStack::LayerStack(const LayerContext& context, LayerRange range, EngramMemory* engram)
    : backend_(context.backend),
      model_(context.model),
      vocabulary_(context.shard.vocabulary),
      embedding_(context.weights.MatrixOf(model::Role::kEmbedding)),
      engram_(engram),
      residual_(MakeResidual(context, range, engram)) {
  const PartBuffers& buffers = context.memory.Of(model::PartKind::kStack, range.first);
  frequencies_ = buffers.Fill("frequencies", model_.rotary.frequencies);
  cos_sin_ = buffers.Rows("cos_sin");
  normed_ = buffers.Typed("normed", context.engine);
  update_ = Shaped(buffers.Span("update"), normed_.rows, model_.hidden);
  for (int64_t layer = range.first; layer < range.end; ++layer) {
    const auto make = [&](const auto& kind) { return MakeSublayer(kind, context, layer); };
    sublayers_.push_back(std::visit(make, model_.layers[layer].attention.kind));
    sublayers_.push_back(make(model_.layers[layer].experts));
  }
}

kernels::TypedOutput LayerStack::Run(std::span<Batch> halves, Narrowing narrowing, Observer observe,
                                     Entry entry) const {
  Pass pass(*this, halves, narrowing, observe, entry);
  halves.size() == 1 ? pass.RunWhole() : pass.RunOverlapped();
  return normed_;
}

Matrix<const float> LayerStack::Unnormed(const Batch& batch) const {
  return residual_->Unnormed(batch, batch.OwnOf(update_));
}

void LayerStack::Remember(const Batch& batch, Matrix<const float> x) const {
  for (const auto& sublayer : sublayers_) sublayer->Remember(batch, x);
}

kernels::Weight HeadOf(const RankModel& rank) {
  return rank.weights.MatrixOf(rank.model.tied_head ? model::Role::kEmbedding : model::Role::kHead);
}

}  // namespace ringlet::worker
