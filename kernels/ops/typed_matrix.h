#pragma once

#include <cstddef>
#include <type_traits>

#include "core/dtype.h"
#include "core/views.h"

namespace ringlet::kernels {

// Activations on their way into a GEMM. They are F32, or the back end's activation_dtype: then the
// kernel that makes them rounds them, once, and GEMMs and links take them as they are.
template <class Byte>
struct TypedMatrix {
  using Float = std::conditional_t<std::is_const_v<Byte>, const float, float>;

  TypedMatrix() = default;
  constexpr TypedMatrix(DType type, Byte* values, int64_t height, int64_t width)
      : dtype(type), data(values), rows(height), cols(width) {}
  template <class T>
    requires std::is_convertible_v<T*, Float*>
  TypedMatrix(Matrix<T> floats)  // NOLINT(google-explicit-constructor): F32 is one of the types.
      : data(reinterpret_cast<Byte*>(floats.data)), rows(floats.rows), cols(floats.cols) {}

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer would.
  constexpr operator TypedMatrix<const std::byte>() const { return {dtype, data, rows, cols}; }
  // For the kernels of a back end that has no other type.
  explicit operator Matrix<Float>() const {
    RINGLET_CHECK(dtype == DType::kF32);
    return As<Float>();
  }

  // Each row is a whole number of T.
  template <class T>
  Matrix<T> As() const {
    return {reinterpret_cast<T*>(data), rows, row_bytes() / int64_t{sizeof(T)}};
  }

  constexpr int64_t row_bytes() const { return cols * BytesOf(dtype); }
  constexpr Byte* Row(int64_t row) const { return data + row * row_bytes(); }
  constexpr TypedMatrix Slice(int64_t first, int64_t count) const {
    return {dtype, Row(first), count, cols};
  }
  constexpr TypedMatrix Top(int64_t count) const { return Slice(0, count); }

  DType dtype = DType::kF32;
  Byte* data = nullptr;
  int64_t rows = 0;
  int64_t cols = 0;
};

using TypedInput = TypedMatrix<const std::byte>;
using TypedOutput = TypedMatrix<std::byte>;

// A GEMM reads rows of 16-bit values in place only if their width is a multiple of this.
inline constexpr int64_t kTypedColumns = 32;

}  // namespace ringlet::kernels
