#pragma once

#include <cstdint>

#include "core/views.h"
#include "kernels/ops/op.h"
#include "kernels/ops/typed_matrix.h"

namespace ringlet::kernels {

// What the device remembers of each sequence from one step to the next, by slot.
struct Sequences {
  DeviceSpan<int32_t> last_tokens;  // Sampled, and yet to be computed.
  DeviceSpan<int32_t> lengths;      // Without that token.
  // The block table: [slots, pages of the longest sequence], after a row for TokenRow::kNoSlot.
  Matrix<int32_t> pages;
  Matrix<int32_t> drafts;  // [slots, most drafts]: guesses at the next tokens, then kIdle.
};

// One token of a step. The rows of a sequence are adjacent and in order.
struct TokenRow {
  // For a token: the sequence's last or, further ahead, one of its drafts.
  static constexpr int32_t kContinue = -1;
  // For a token: the row only keeps the step's shape fixed. It takes the experts of the row before
  // it, so that no more weights are read, and its results are dropped.
  static constexpr int32_t kIdle = -2;
  // For idle rows that pad a step, at positions from 0 on. They write no cache.
  static constexpr int32_t kNoSlot = -1;
  // For a position: this far past the sequence's length. kContinue needs one.
  static constexpr int32_t Ahead(int32_t tokens) { return ~tokens; }

  int32_t slot = 0;
  int32_t token = 0;
  int32_t position = 0;

  constexpr bool idle() const { return token == kIdle; }
};

// An output gate. A row of x is one head.
struct OutputGate {
  Matrix<const float> logits;    // Their last columns, as many as x has.
  bool silu = false;             // Otherwise their sigmoids.
  DeviceSpan<const float> norm;  // RMSNorm's weight, for up to kMaxRowWidth, or empty for none.
  float epsilon = 0;
};

// Operations on each row by itself: RMSNorm, RoPE and gates.
struct RowOps : virtual OpTable {
  // Replaces each TokenRow::Ahead and kContinue by what it stands for.
  Op<void(DeviceSpan<TokenRow> rows, const Sequences& sequences)> ResolveRows{this, "ResolveRows"};

  // From F32 to BF16, rounding to nearest, and back.
  Op<void(DeviceSpan<const float> x, uint16_t* y)> NarrowToBf16{this, "NarrowToBf16"};
  Op<void(const uint16_t* x, DeviceSpan<float> y)> WidenBf16{this, "WidenBf16"};

  // residual += scale * (update + bias), then y = RMSNorm(residual) * weight. `bias` may be empty.
  Op<void(Matrix<float> residual, Matrix<const float> update, DeviceSpan<const float> bias,
          float scale, DeviceSpan<const float> weight, float epsilon, TypedOutput y)>
      AddAndNorm{this, "AddAndNorm"};

  // cos_sin[r] = scale * (the cosines, then the sines) of rows[r].position * frequencies.
  Op<void(DeviceSpan<const TokenRow> rows, DeviceSpan<const float> frequencies, float scale,
          Matrix<float> cos_sin)>
      RopeCosSin{this, "RopeCosSin"};

  // In place, for each head of x [rows, heads * head_dim]: RMSNorm if `norm` is not empty, then
  // RoPE, which pairs channel i with i + cos_sin.cols / 2. Later channels are left as they are.
  Op<void(Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm, float epsilon,
          Matrix<const float> cos_sin)>
      NormAndRope{this, "NormAndRope"};

  // The two halves of an RMSNorm over heads that several ranks hold. The first writes the sum of
  // squares of each head of x from `first_head` on, to the columns of `squares` from
  // `first_column`. The second divides x by the root mean square that `heads` such columns give,
  // and multiplies it by `weight`.
  Op<void(Matrix<const float> x, int64_t head_dim, int64_t first_head, Matrix<float> squares,
          int64_t first_column)>
      SumSquares{this, "SumSquares"};
  Op<void(Matrix<float> x, int64_t head_dim, Matrix<const float> squares, int64_t first_column,
          int64_t heads, DeviceSpan<const float> weight, float epsilon)>
      NormAcrossHeads{this, "NormAcrossHeads"};

  // y = the normed x, times its gate.
  Op<void(Matrix<const float> x, const OutputGate& gate, TypedOutput y)> GateRows{this, "GateRows"};

  // y = scale * the first columns of x. y may be x.
  Op<void(Matrix<const float> x, float scale, Matrix<float> y)> TakeColumns{this, "TakeColumns"};
};

}  // namespace ringlet::kernels
