#include <limits>

#include "kernels/cpu/cpu_backend.h"

namespace ringlet::kernels {
namespace {

void AddAndNorm(CpuBackend& cpu, Matrix<float> residual, Matrix<const float> update,
                DeviceSpan<const float> bias, float scale, DeviceSpan<const float> weight,
                float epsilon, Matrix<float> y) {
  cpu.ForRows(y.rows, [&](int64_t r) {
    float* stream = residual.Row(r);
    cpu.simd().combine(scale, update.Row(r), 1, stream, y.cols, stream);
    if (bias.size > 0) cpu.simd().combine(scale, bias.data, 1, stream, y.cols, stream);
    cpu.simd().rms_norm(stream, weight.data, epsilon, y.cols, y.Row(r));
  });
}

void NormAndRope(CpuBackend& cpu, Matrix<float> x, int64_t head_dim, DeviceSpan<const float> norm,
                 float epsilon, Matrix<const float> cos_sin) {
  cpu.ForRows(x.rows, [&](int64_t r) {
    for (float* head = x.Row(r); head < x.Row(r + 1); head += head_dim) {
      if (norm.size > 0) cpu.simd().rms_norm(head, norm.data, epsilon, head_dim, head);
      cpu.simd().rotate(head, cos_sin.Row(r), cos_sin.cols / 2);
    }
  });
}

}  // namespace

void CpuBackend::AddFloats(std::span<const Addend> addends, int64_t count, void* publish,
                           bool publish_bf16, float* keep) {
  simd_.add(addends.data(), std::ssize(addends), count, publish, publish_bf16, keep);
}

std::pair<float, float> CpuBackend::MaxAndSumExp(const float* values, int64_t count) {
  const float largest = simd_.max(values, count);
  const float shift = std::max(largest, std::numeric_limits<float>::lowest());
  return {largest, simd_.sum_exp(values, shift, 1, count, nullptr)};
}

void BindRowOperations(CpuBackend& cpu) {
  cpu.AddAndNorm.Bind(AddAndNorm, cpu);
  cpu.NormAndRope.Bind(NormAndRope, cpu);
}

}  // namespace ringlet::kernels
