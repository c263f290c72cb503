#pragma once

#include "kernels/cpu/panels.h"
#include "kernels/ops/views.h"

namespace ringlet::kernels {

// The panels that hold outputs [first, first + outputs); `first` starts a panel.
PackedPanels PackedPanelsOf(const Weight& weight, int64_t first, int64_t outputs);

// Only the inputs [first, first + size_k) of whole panels. `first` is a multiple of a cell.
PackedPanels WithInputs(PackedPanels panels, int64_t first, int64_t size_k);

}  // namespace ringlet::kernels
