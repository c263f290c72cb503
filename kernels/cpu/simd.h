#pragma once

#include <cstdint>
#include <vector>

#include "core/units.h"
#include "kernels/cpu/panels.h"
#include "kernels/host/addend.h"
#include "kernels/ops/glu.h"
#include "quant/row_format.h"

namespace ringlet::kernels {

struct FloatRows {
  const float* data;
  int64_t count;
  int64_t pitch;  // In floats.
};

// As Simd::multiply_fp8 or multiply_fp4, for inputs that are rounded first, once for any number
// of outputs. They are kept in groups, as [group][row].
struct RoundedGemm {
  // Of one row.
  int64_t BytesFor(int64_t inputs) const { return DivideUp(inputs, group_inputs) * group_bytes; }

  int64_t group_inputs;
  int64_t group_bytes;
  void (*round)(const float* const* x, int64_t rows, int64_t size_k, std::byte* rounded);
  void (*multiply)(const std::byte* rounded, int64_t rows, const PackedPanels& panels,
                   float* block);
};

struct Fp4Gemms {
  RoundedGemm mxfp4;
  RoundedGemm nvfp4;
};

// The inner loops, compiled once per instruction set. Pointers need no alignment, and no loop
// touches memory past `count`.
struct Simd {
  const char* name;

  // Null where inputs are never rounded.
  const RoundedGemm* mxfp4;      // To 8 bits, for MXFP4-CSF too.
  const RoundedGemm* nvfp4;      // The same, in its own groups.
  const RoundedGemm* fp8;        // To words or to BF16, if the blocks of scales are whole groups.
  const RoundedGemm* exact_fp8;  // In exact mode, where no weight is rounded.

  // block[r * kBlockOutputs + n] = x[r] . output n, for up to kBlockRows rows and all outputs of up
  // to kBlockOutputs / kPanelRows panels.
  void (*multiply)(const float* const* x, int64_t rows, const Panels& panels, float* block);
  // The same for block FP8, and for MXFP4, MXFP4-CSF and NVFP4.
  void (*multiply_fp8)(const float* const* x, int64_t rows, const PackedPanels& panels,
                       float* block);
  void (*multiply_fp4)(const float* const* x, int64_t rows, const PackedPanels& panels,
                       float* block);
  // For a whole block of EXL3.
  void (*multiply_trellis)(const float* const* x, int64_t rows, const PackedPanels& panels,
                           float* block);

  // y[i * pitch + j] = a[i] . b[j]. Each sum's bits depend on its two rows alone.
  void (*dots)(FloatRows a, FloatRows b, int64_t size_k, float* y, int64_t pitch);
  // As UnpackRow.
  void (*unpack)(const quant::RowFormat& format, const std::byte* row, float* y);

  // y = a * x + b * z. y may be x or z.
  void (*combine)(float a, const float* x, float b, const float* z, int64_t count, float* y);
  // y = a * x. y may be x.
  void (*scale)(float a, const float* x, int64_t count, float* y);
  // Adds a * x to fixed-point sums. If some term does not fit it returns false, and spoils them.
  bool (*add_fixed)(float a, const float* x, int64_t count, int64_t* sums);
  void (*glu)(const float* gate, const float* up, Glu glu, int64_t count, float* y);
  // y = sigmoid(a * x). y may be x.
  void (*sigmoid)(float a, const float* x, int64_t count, float* y);
  // One token of the delta rule, on a tile [key_dim, DeltaShape::kTileValues] of a state. `token`
  // starts with its query, key and decays. `value` and y are as wide as the tile.
  void (*delta)(const float* token, int64_t key_dim, const float* value, float beta, float* tile,
                float* y);
  // y = x / sqrt(mean(x^2) + epsilon) * weight. `weight` may be null, and y may be x.
  void (*rms_norm)(const float* x, const float* weight, float epsilon, int64_t count, float* y);
  // y += a * max(0, x).
  void (*add_positive)(float a, const float* x, int64_t count, float* y);
  // RoPE: rotates x[i] with x[half + i] by cos_sin[i] and cos_sin[half + i].
  void (*rotate)(float* x, const float* cos_sin, int64_t half);

  float (*max)(const float* x, int64_t count);
  // Returns the sum of exp(a * (x - shift)), and stores the terms in y unless it is null.
  float (*sum_exp)(const float* x, float shift, float a, int64_t count, float* y);

  // As HostBackend::AddFloats.
  void (*add)(const Addend* addends, int64_t terms, int64_t count, void* publish, bool publish_bf16,
              float* keep);

  // For measuring the machine. They return a value that depends on all their work.
  float (*read)(const float* x, int64_t count);  // `count` is a multiple of 1024.
  float (*fma)(int64_t operations);              // Multiplies and adds, counted apart.
};

extern const Simd kPortableSimd;
extern const Simd kAvx2Simd;
void MultiplyWithAvx512(const float* const* x, int64_t rows, const Panels& panels, float* block);
extern const Fp4Gemms kAvx512Fp4;
extern const RoundedGemm kAvx512Fp8;
extern const RoundedGemm kAvx512Fp8InF32;
extern const RoundedGemm kAvx512Fp8InBf16;
extern const Simd kNeonSimd;
extern const Fp4Gemms kDotProductFp4;
extern const Fp4Gemms kI8mmFp4;
extern const RoundedGemm kBfdotFp8;

// The instruction sets that this CPU has, the fastest first.
std::vector<const Simd*> SupportedSimd();
// The one that RINGLET_CPU_KERNELS names, or else the fastest. Throws InputError.
const Simd& ChosenSimd();

}  // namespace ringlet::kernels
