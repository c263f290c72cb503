#pragma once

#include <string>

#ifndef __CUDACC__  // nvcc cannot compile fmt.
#include "core/error.h"
#endif
#include "kernels/ops/attention.h"
#include "kernels/ops/candidates.h"
#include "kernels/ops/delta_rule.h"
#include "kernels/ops/device.h"
#include "kernels/ops/drafts.h"
#include "kernels/ops/engram.h"
#include "kernels/ops/fused.h"
#include "kernels/ops/gemm.h"
#include "kernels/ops/hyper_connections.h"
#include "kernels/ops/kv_cache.h"
#include "kernels/ops/moe.h"
#include "kernels/ops/rows.h"
#include "kernels/ops/sampling.h"
#include "kernels/ops/streams.h"

namespace ringlet::kernels {

// Whether a back end may round the operands of GEMMs for speed. A CPU then multiplies packed
// matrices in integers, and a GPU rounds both sides of most GEMMs to 16 bits.
enum class Activations { kF32, kMayRound };

// A device, and kernels for it bound to every operation.
//
// Operations only enqueue. They run in order, allocate nothing and return nothing to the host;
// results are known only after Download and Synchronize. They take every shape, empty ones too.
// Outputs do not overlap inputs unless the operation says so.
class Backend : public Device,
                public RowOps,
                public GemmOps,
                public MoeOps,
                public KvCacheOps,
                public AttentionOps,
                public DeltaRuleOps,
                public HyperConnectionOps,
                public StreamOps,
                public EngramOps,
                public SamplingOps,
                public DraftOps,
                public FusedOps {
 public:
  // Back ends with the same name and Activations give the same bits for the same operands. Ranks
  // must have that in common, as each computes the routers for itself. Its first word names the
  // device.
  virtual std::string arithmetic() const = 0;

  // Whether each row's result has the same bits whatever else is in the batch.
  virtual bool batch_invariant() const = 0;
  // Makes that so for all later operations, and for any share of the heads or of the outputs.
  virtual void KeepInvariant() = 0;

  // ---- Candidates. A back end starts with the general kernels, and only a GPU's has others. ----

  virtual int multiprocessors() const { return 1; }
  // It may wait for the device, and open a library.
  virtual Readiness ReadinessOf(KernelSlot, KernelCandidate) { return {}; }
  // For all later operations, unless they may not round or must be batch-invariant. No candidate
  // in it may be absent. It waits for the device, and drops the captured graphs.
  virtual void Use(const KernelChoice&) {}

 protected:
  Backend() : FusedOps(*this) {}
};

}  // namespace ringlet::kernels
