#pragma once

#include "core/step.h"
#include "worker/collective/collective.h"
#include "worker/engine/engine_memory.h"

namespace ringlet::worker {

// Every rank calls it, with nothing in flight, and it waits for the device. A rank that is no taker
// writes none of its pages, so it has them still if the ring breaks meanwhile.
void HandOverPages(const Step::Handover& handover, kernels::Device& device, Collective& collective,
                   const EngineMemory& memory);

}  // namespace ringlet::worker
