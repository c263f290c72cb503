#include "worker/engine/layer_stack.h"

#include "core/overloaded.h"

namespace ringlet::worker {
namespace {

std::unique_ptr<Sublayer> MakeAttention(const SublayerParts& parts, int64_t layer,
                                        SharedKv& shared) {
  return std::visit(
      Overloaded{
          [&](const model::GroupedQueryAttention&) {
            return MakeGroupedQueryAttention(parts, layer);
          },
          [&](const model::LatentAttention&) { return MakeLatentAttention(parts, layer); },
          [&](const model::SparseAttention&) { return MakeSparseAttention(parts, layer, shared); }},
      parts.model.layers[layer].attention.kind);
}

}  // namespace

LayerStack::LayerStack(const SublayerParts& parts, LayerRange range, EngramMemory* engram)
    : backend_(parts.backend),
      model_(parts.model),
      vocabulary_(parts.shard.vocabulary),
      embedding_(parts.weights.MatrixOf(model::Role::kEmbedding)),
      frequencies_(backend_.Store<float>(model_.rotary.frequencies)),
      residual_(MakeResidual(parts, range, engram)) {
  SharedKv shared;
  for (int64_t layer = range.first; layer < range.end; ++layer) {
    sublayers_.push_back(MakeAttention(parts, layer, shared));
    sublayers_.push_back(MakeExperts(parts, layer));
  }
}

Matrix<const float> LayerStack::Run(Batch batch, Narrowing narrowing, Observer observe) const {
  const Workspace& space = batch.space;
  const Matrix<float> cos_sin = Shaped(space.cos_sin, batch.rows.size, 2 * frequencies_.size);
  backend_.RopeCosSin(batch.rows, frequencies_, model_.rotary.scale, cos_sin);
  batch.cos_sin = cos_sin;

  Matrix<float> update = Shaped(space.update, batch.rows.size, model_.hidden);
  backend_.Embed(embedding_, vocabulary_, batch.rows, update);
  batch.reducer.Gather(update.Flat());
  for (int64_t next = 0;; ++next) {
    batch.rows = batch.rows.First(update.rows);
    const Matrix<float> input = Shaped(space.normed, update.rows, model_.hidden);
    const Matrix<const float> state = residual_->Advance(batch, next, update, input);
    if (next == std::ssize(sublayers_)) return input;
    if (next % 2 == 0) observe(next / 2, state);
    if (next == 2 * narrowing.layer) update = update.Top(narrowing.rows);
    sublayers_[next]->Run(batch, input, update);
    batch.reducer.Sum(update);
  }
}

void LayerStack::CopySlot(int64_t from, int64_t to) const {
  for (const std::unique_ptr<Sublayer>& sublayer : sublayers_) sublayer->CopySlot(from, to);
}

kernels::Weight HeadOf(const SublayerParts& parts) {
  return parts.weights.MatrixOf(parts.model.tied_head ? model::Role::kEmbedding
                                                      : model::Role::kHead);
}

}  // namespace ringlet::worker
