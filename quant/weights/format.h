#pragma once

#include "quant/packed_matrix.h"
#include "quant/small_floats.h"

namespace ringlet::quant {

// A weight format's traits and its reference decoder. Its file specialises this with:
//
//   kName, kExample                  For messages, and for Examples.
//   Units(format)                    Where it can be cut. Both divide 128.
//   Grids(format)                    The shapes of its planes.
//   At(matrix, row, col)             One weight. It runs on GPUs too, as the general kernel's
//                                    decoder, so it is RINGLET_HOST_DEVICE.
//   StoredBytes(format, rows, cols)  Optional: only if a checkpoint's bytes are not the grids'.
//   AsRows(format, cols)             Optional, for RowFormatOf.
//
// A format whose weights cannot be decoded alone has Unpack(matrix) and StoredBytes in place of
// Grids and At, and needs a kernel of its own in each back end.
template <Encoding>
struct Format;

template <class F>
concept Elementwise = requires { &F::At; };

}  // namespace ringlet::quant
