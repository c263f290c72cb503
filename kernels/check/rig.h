#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/random_floats.h"
#include "kernels/ops/backend.h"

namespace ringlet::kernels {

using Floats = std::vector<float>;

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class T>
Matrix<T> RowsOf(Matrix<T> matrix, int64_t first, int64_t count) {
  return {matrix.Row(first), count, matrix.cols};
}

// Makes operands on one back end, never touching its memory directly. Rigs with the same seed make
// the same values, which lie in [-1, 1].
struct Rig {
  Backend& backend;
  uint64_t seed = 0;
  int64_t batch = 1 << 20;  // The most rows that ForBatches gives to one call.
  bool magnitudes = false;  // Drops the signs, so that a dot product bounds its own terms.
  DType activation_dtype = DType::kF32;  // Of what Typed makes.

  Floats Next(int64_t count) {
    Floats values = RandomFloats(seed = Mix(seed, 0), count);
    for (float& value : values) value = magnitudes ? std::fabs(value) : value;
    return values;
  }

  DeviceSpan<float> Vector(int64_t count) { return backend.Store<float>(Next(count)); }
  Matrix<float> Input(int64_t rows, int64_t cols) {
    return Shaped(Vector(rows * cols), rows, cols);
  }
  // Of -1, 0 and 1, whose dot products are exact and often tie.
  Matrix<float> WholeNumbers(int64_t rows, int64_t cols) {
    Floats values = Next(rows * cols);
    for (float& value : values) value = std::round(1.4F * value);
    return Shaped(backend.Store<float>(values), rows, cols);
  }
  // Full of NaN, which shows wherever an operation fails to overwrite it.
  Matrix<float> Output(int64_t rows, int64_t cols) const {
    return Shaped(backend.Store<float>(Floats(rows * cols, kNan)), rows, cols);
  }

  TypedOutput Typed(Matrix<float> values) const {
    if (activation_dtype == DType::kF32) return values;
    const DeviceSpan<uint16_t> narrow = backend.Allocate<uint16_t>(values.Flat().size);
    backend.NarrowToBf16(values.Flat(), narrow.data);
    return {activation_dtype, reinterpret_cast<std::byte*>(narrow.data), values.rows, values.cols};
  }
  Matrix<float> Widened(TypedOutput typed) const {
    if (typed.dtype == DType::kF32) return typed.As<float>();
    const Matrix<float> values = Output(typed.rows, typed.cols);
    backend.WidenBf16(typed.As<uint16_t>().data, values.Flat());
    return values;
  }

  // Written in several pieces.
  Weight Weights(DType dtype, int64_t rows, int64_t cols) {
    constexpr int64_t kBand = 48;
    const Weight weight = backend.AllocateWeight({dtype}, rows, cols);
    for (int64_t first = 0; first < rows; first += kBand) {
      const int64_t height = std::min(kBand, rows - first);
      const Floats values = Next(height * cols);
      std::vector<std::byte> bytes(values.size() * BytesOf(dtype));
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        StoreElement(dtype, bytes.data(), i, values[i]);
      }
      backend.WritePiece(weight, first, 0,
                         {{dtype}, height, cols, quant::Plane::Of<std::byte>(bytes, height)});
    }
    return weight;
  }

  Routing RoutingFor(int64_t experts, int64_t assignments) const {
    return {backend.Allocate<int32_t>(experts + 1),
            backend.Allocate<Routing::Assignment>(assignments),
            backend.Allocate<Routing::Assignment>(assignments)};
  }

  // Calls body(first, count) until the rows are covered, and once even if there are none.
  template <class Body>
  void ForBatches(int64_t rows, const Body& body) const {
    for (int64_t first = 0; first < std::max<int64_t>(rows, 1); first += batch) {
      body(first, std::min(batch, rows - first));
    }
  }

  template <class T>
  std::vector<T> Fetch(DeviceSpan<T> device) const {
    std::vector<T> host(device.size);
    backend.Download(host.data(), device);
    backend.Synchronize();
    return host;
  }

  ExpertTable Experts(const std::vector<Expert>& experts, bool last_is_shared = false) {
    return {experts, backend.Store<Expert>(experts), last_is_shared};
  }

  LinearGroups Groups(const std::vector<LinearGroup>& groups) {
    return {groups, backend.Store<LinearGroup>(groups)};
  }
};

template <class... Matrices>
Floats Joined(const Rig& rig, const Matrices&... matrices) {
  Floats all;
  (std::ranges::copy(rig.Fetch(matrices.Flat()), std::back_inserter(all)), ...);
  return all;
}

}  // namespace ringlet::kernels
