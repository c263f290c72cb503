#pragma once

#include <memory>
#include <span>

#include "core/step.h"
#include "worker/layers/sublayer.h"
#include "worker/speculative/draft.h"

namespace ringlet::worker {

// Guesses tokens for the forward pass to verify. It cannot change an answer, only how soon it
// comes. Every rank has one, and all must guess alike. It allocates only when it is made.
//
// It is shown rejected drafts too, and must let a later row at the same position replace them.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Before a step. It may use the workspace and wait for the device.
  virtual void Propose(std::span<Draft> drafts) = 0;

  // The host's view of the step that is about to run.
  virtual void Read(const Step& /*step*/, std::span<const kernels::TokenRow> /*rows*/) {}

  // These two only enqueue, and may be replayed: for each layer as LayerStack shows it, and then
  // for the rows that came through them all.
  virtual void Observe(int64_t /*layer*/, Matrix<const float> /*state*/) {}
  virtual void Conclude(DeviceSpan<const kernels::TokenRow> /*rows*/) {}

  virtual void CopySlot(int64_t /*from*/, int64_t /*to*/) {}
};

std::unique_ptr<Drafter> MakeNgramDrafter(const model::EngineConfig& engine);
// `context` has no rows, and what it refers to must outlive the drafter.
std::unique_ptr<Drafter> MakeDsparkDrafter(const SublayerParts& parts, const Batch& context);

}  // namespace ringlet::worker
