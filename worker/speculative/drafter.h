#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/step.h"
#include "worker/layers/sublayer.h"
#include "worker/speculative/draft.h"

namespace ringlet::worker {

// The sequences that may have drafts in a step.
struct Drafting {
  std::span<const Draft> drafts;
  DeviceSpan<const int32_t> slots;  // Theirs, on the device.
  float least_chance = 0;           // As in Step.
  kernels::Sequences sequences;
};

// A step whose tokens have been chosen.
struct SampledStep {
  std::span<const Batch> halves;
  kernels::TypedInput hidden;  // The LM head's input, for each rank's own rows.
  DeviceSpan<const ScoredToken> chosen;
  DeviceSpan<const int32_t> lengths;  // By slot, with the accepted drafts.
};

// Speculative decoding: proposes draft tokens for the model to verify. It cannot change an answer,
// only how soon it comes. Every rank has one, and all must propose the same tokens. It allocates
// only when it is made.
//
// It is shown rejected drafts too, which later rows overwrite.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Before a step: fills in their rows of Sequences::drafts. It may use the scratch memory.
  virtual void Propose(const Drafting& drafting) = 0;

  // After that: the token that follows each row of the step, as in kernels::NextTokens.
  virtual void Expect(std::span<const int32_t> /*next_tokens*/) {}

  // These three may be replayed from a CUDA graph: for each layer as LayerStack shows it, for the
  // rows that came through them all, and after sampling.
  virtual void Observe(int64_t /*layer*/, const Batch& /*batch*/,
                       Matrix<const float> /*residual*/) {}
  virtual void Conclude(const Batch& /*batch*/) {}
  virtual void Follow(const SampledStep& /*step*/) {}
};

std::unique_ptr<Drafter> MakeNgramDrafter(kernels::Backend& backend, const Speculation& speculation,
                                          const PartBuffers& buffers);
// The model runner's own way to call Device::RunGraph.
using GraphRunner = std::function<void(uint64_t key, FunctionRef<void()> enqueue)>;
// `batch` has no rows, and what it refers to must outlive the drafter.
std::unique_ptr<Drafter> MakeDsparkDrafter(const LayerContext& context, const Batch& batch,
                                           GraphRunner run_graph);
std::unique_ptr<Drafter> MakeMtpDrafter(const LayerContext& context, const Batch& batch,
                                        GraphRunner run_graph);

}  // namespace ringlet::worker
