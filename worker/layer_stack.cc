#include "worker/layer_stack.h"

#include "core/overloaded.h"

namespace ringlet {
namespace {

std::unique_ptr<Sublayer> MakeAttention(const SublayerParts& parts, int64_t layer,
                                        SharedEntries& shared) {
  return std::visit(
      Overloaded{
          [&](const GroupedQueryAttention&) { return MakeGroupedQueryAttention(parts, layer); },
          [&](const LatentAttention&) { return MakeLatentAttention(parts, layer); },
          [&](const SparseAttention&) { return MakeSparseAttention(parts, layer, shared); }},
      parts.model.layers[layer].attention.kind);
}

}  // namespace

LayerStack::LayerStack(const SublayerParts& parts, LayerRange range, EngramMemory* engram)
    : backend_(parts.backend),
      model_(parts.model),
      vocabulary_(parts.shard.vocabulary),
      embedding_(parts.weights.MatrixOf(Role::kEmbedding)),
      frequencies_(backend_.Store<float>(model_.rotary.frequencies)),
      residual_(MakeResidual(parts, range, engram)) {
  SharedEntries shared;
  for (int64_t layer = range.first; layer < range.end; ++layer) {
    sublayers_.push_back(MakeAttention(parts, layer, shared));
    sublayers_.push_back(MakeExperts(parts, layer));
  }
}

Matrix<const float> LayerStack::Run(Batch batch, Narrowing narrowing, Observer observe) const {
  const Workspace& space = batch.space;
  const Matrix<float> turns = Shaped(space.turns, batch.rows.size, 2 * frequencies_.size);
  backend_.ComputeTurns(batch.rows, frequencies_, model_.rotary.scale, turns);
  batch.turns = turns;

  Matrix<float> update = Shaped(space.update, batch.rows.size, model_.hidden);
  backend_.Embed(embedding_, vocabulary_, batch.rows, update);
  batch.epilogue.Gather(update.Flat());
  for (int64_t next = 0;; ++next) {
    batch.rows = batch.rows.First(update.rows);
    const Matrix<float> input = Shaped(space.normed, update.rows, model_.hidden);
    const Matrix<const float> state = residual_->Advance(batch, next, update, input);
    if (next == std::ssize(sublayers_)) return input;
    if (next % 2 == 0) observe(next / 2, state);
    if (next == 2 * narrowing.layer) update = update.Top(narrowing.rows);
    sublayers_[next]->Run(batch, input, update);
    batch.epilogue.Sum(update);
  }
}

void LayerStack::CopySlot(int64_t from, int64_t to) const {
  for (const std::unique_ptr<Sublayer>& sublayer : sublayers_) sublayer->CopySlot(from, to);
}

Weight HeadOf(const SublayerParts& parts) {
  return parts.weights.MatrixOf(parts.model.tied_head ? Role::kEmbedding : Role::kHead);
}

}  // namespace ringlet
