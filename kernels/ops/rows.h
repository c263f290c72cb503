#pragma once

#include <cstdint>

#include "core/views.h"
#include "kernels/ops/op.h"

namespace ringlet::kernels {

// What the device remembers of each sequence from one step to the next, by slot.
struct Sequences {
  DeviceSpan<int32_t> last_tokens;
  DeviceSpan<int32_t> lengths;
  Matrix<int32_t> pages;  // The block table: [slots, pages of the longest sequence].
};

// One token of a step. The rows of a sequence are adjacent and in order.
struct TokenRow {
  static constexpr int32_t kContinue = -1;

  int32_t slot = 0;
  int32_t token = 0;  // kContinue: ResolveRows fills in the token and the position.
  int32_t position = 0;
};

// Operations on each row by itself: RMSNorm and RoPE.
struct RowOps : virtual OpTable {
  // Completes the rows that continue a sequence, and sets each sequence's length to its last row's.
  Op<void(DeviceSpan<TokenRow> rows, const Sequences& sequences)> ResolveRows{this, "ResolveRows"};

  // residual += scale * (update + bias), then y = RMSNorm(residual) * weight. `bias` may be empty.
  Op<void(Matrix<float> residual, Matrix<const float> update, DeviceSpan<const float> bias,
          float scale, DeviceSpan<const float> weight, float epsilon, Matrix<float> y)>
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
};

}  // namespace ringlet::kernels
