#pragma once

#include "kernels/check/rig.h"

// Small uses of the operations on recurrent states and on residual streams. Each returns what two
// back ends must agree on.
namespace ringlet::kernels {

// Two sequences, through a prompt, a rollback and a step in halves. `group` value heads share a key
// head. With a `lower_bound`, each channel has its own decay.
Floats RunDeltaRule(Rig& rig, DeltaShape shape, int64_t group, float lower_bound);

Floats RunStreams(Rig& rig);

Floats FollowAndKeep(Rig& rig);

}  // namespace ringlet::kernels
