#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/reference/reference_backend.h"

namespace ringlet::kernels {
namespace {

void AddAndNorm(ReferenceBackend& host, Matrix<float> residual, Matrix<const float> update,
                DeviceSpan<const float> bias, float scale, DeviceSpan<const float> weight,
                float epsilon, Matrix<float> y) {
  for (int64_t r = 0; r < y.rows; ++r) {
    for (int64_t i = 0; i < y.cols; ++i) {
      residual.Row(r)[i] += scale * (update.Row(r)[i] + (bias.size > 0 ? bias[i] : 0));
    }
    host.Normalise(residual.Row(r), weight.data, epsilon, y.cols, y.Row(r));
  }
}

void NormAndRope(ReferenceBackend& host, Matrix<float> x, int64_t head_dim,
                 DeviceSpan<const float> norm, float epsilon, Matrix<const float> cos_sin) {
  const int64_t half = cos_sin.cols / 2;
  for (int64_t r = 0; r < x.rows; ++r) {
    for (float* head = x.Row(r); head < x.Row(r + 1); head += head_dim) {
      if (norm.size > 0) host.Normalise(head, norm.data, epsilon, head_dim, head);
      for (int64_t i = 0; i < half; ++i) {
        const double cos = cos_sin.Row(r)[i];
        const double sin = cos_sin.Row(r)[half + i];
        const double first = head[i];
        const double second = head[half + i];
        head[i] = static_cast<float>(first * cos - second * sin);
        head[half + i] = static_cast<float>(second * cos + first * sin);
      }
    }
  }
}

}  // namespace

void ReferenceBackend::ForEach(int64_t count, FunctionRef<void(int64_t)> body) {
  for (int64_t i = 0; i < count; ++i) body(i);
}

void ReferenceBackend::Dots(Matrix<const float> a, Matrix<const float> b, Matrix<float> y) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < b.rows; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < a.cols; ++k) sum += double{a.Row(i)[k]} * b.Row(j)[k];
      y.Row(i)[j] = static_cast<float>(sum);
    }
  }
}

void ReferenceBackend::Combine(float a, const float* x, float b, const float* z, int64_t count,
                               float* y) {
  for (int64_t i = 0; i < count; ++i)
    y[i] = static_cast<float>(double{a} * x[i] + double{b} * z[i]);
}

void ReferenceBackend::Normalise(const float* x, const float* weight, float epsilon, int64_t count,
                                 float* y) {
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += double{x[i]} * x[i];
  const double size = std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (int64_t i = 0; i < count; ++i) {
    y[i] = static_cast<float>(x[i] / size * (weight == nullptr ? 1 : weight[i]));
  }
}

void ReferenceBackend::Sigmoids(const float* x, int64_t count, float* y) {
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<float>(1 / (1 + std::exp(-double{x[i]})));
}

void ReferenceBackend::Widen(const quant::RowFormat& format, const std::byte* row, float* y) {
  quant::UnpackRow(format, row, y);
}

void ReferenceBackend::AddFloats(std::span<const Addend> addends, int64_t count, void* publish,
                                 bool publish_bf16, float* keep) {
  const auto dtype = [](bool bf16) { return bf16 ? DType::kBf16 : DType::kF32; };
  for (int64_t i = 0; i < count; ++i) {
    float sum = -0.0F;
    for (const Addend& addend : addends) {
      sum += LoadElement(dtype(addend.bf16), static_cast<const std::byte*>(addend.values), i);
    }
    if (auto* slot = static_cast<std::byte*>(publish)) {
      StoreElement(dtype(publish_bf16), slot, i, sum);
      sum = LoadElement(dtype(publish_bf16), slot, i);
    }
    if (keep != nullptr) keep[i] = sum;
  }
}

std::pair<float, float> ReferenceBackend::MaxAndSumExp(const float* values, int64_t count) {
  const float largest = *std::max_element(values, values + count);
  double total = 0;
  for (const double value : std::span(values, count)) {
    if (value != -std::numeric_limits<double>::infinity()) total += std::exp(value - largest);
  }
  return {largest, static_cast<float>(total)};
}

void BindRowOperations(ReferenceBackend& host) {
  host.AddAndNorm.Bind(AddAndNorm, host);
  host.NormAndRope.Bind(NormAndRope, host);
}

}  // namespace ringlet::kernels
