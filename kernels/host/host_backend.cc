#include "kernels/host/host_backend.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "core/hash.h"
#include "kernels/ops/rules/fixed_sums.h"

namespace ringlet::kernels {

std::string HostBackend::MathLibraryMark() {
  uint64_t mark = 0;
  for (int i = 1; i <= 4096; ++i) {
    const float x = static_cast<float>(i) / 307;
    for (const float y :
         {std::exp(-x), std::log1p(std::exp(-x)), std::sin(x * x * x), std::cos(x * x * x)}) {
      mark = Mix(mark, std::bit_cast<uint32_t>(y));
    }
  }
  return fmt::format("libm-{:08x}", mark >> 32);
}

int64_t HostBackend::allocated_bytes() const { return memory_.allocated_bytes() + arena_bytes_; }

void HostBackend::UploadBytes(void* device, const void* host, int64_t bytes) {
  if (bytes > 0) std::memcpy(device, host, bytes);
}

void HostBackend::DownloadBytes(void* host, const void* device, int64_t bytes) {
  if (bytes > 0) std::memcpy(host, device, bytes);
}

void HostBackend::ZeroBytes(void* device, int64_t bytes) {
  if (bytes > 0) std::memset(device, 0, bytes);
}

void HostBackend::CopyBytes(void* to, const void* from, int64_t bytes) {
  UploadBytes(to, from, bytes);
}

void HostBackend::ResolveRows(DeviceSpan<TokenRow> rows, const Sequences& sequences) {
  for (TokenRow& row : std::span(rows.data, rows.size)) {
    if (row.token == TokenRow::kContinue) {
      row.token = sequences.last_tokens[row.slot];
      row.position = sequences.lengths[row.slot];
    }
    sequences.lengths[row.slot] = row.position + 1;
  }
}

void HostBackend::RopeCosSin(DeviceSpan<const TokenRow> rows, DeviceSpan<const float> frequencies,
                             float scale, Matrix<float> cos_sin) {
  for (int64_t r = 0; r < rows.size; ++r) {
    for (int64_t i = 0; i < frequencies.size; ++i) {
      // Rounded to F32, as it was when the models were trained.
      const float angle = static_cast<float>(rows[r].position) * frequencies[i];
      cos_sin.Row(r)[i] = scale * std::cos(angle);
      cos_sin.Row(r)[frequencies.size + i] = scale * std::sin(angle);
    }
  }
}

void HostBackend::SumSquares(Matrix<const float> x, int64_t head_dim, int64_t first_head,
                             Matrix<float> squares, int64_t first_column) {
  ForEach(x.rows, [&](int64_t r) {
    for (int64_t h = first_head; h < x.cols / head_dim; ++h) {
      const Matrix<const float> head{x.Row(r) + h * head_dim, 1, head_dim};
      Dots(head, head, {squares.Row(r) + first_column + h - first_head, 1, 1});
    }
  });
}

void HostBackend::NormAcrossHeads(Matrix<float> x, int64_t head_dim, Matrix<const float> squares,
                                  int64_t first_column, int64_t heads,
                                  DeviceSpan<const float> weight, float epsilon) {
  ForEach(x.rows, [&](int64_t r) {
    const float* first = squares.Row(r) + first_column;
    const float mean =
        std::accumulate(first, first + heads, 0.0F) / static_cast<float>(heads * head_dim);
    const float factor = 1 / std::sqrt(mean + epsilon);
    for (int64_t i = 0; i < x.cols; ++i) x.Row(r)[i] = x.Row(r)[i] * factor * weight[i];
  });
}

void HostBackend::WidenSums(Matrix<const int64_t> sums, Matrix<float> y) {
  ForEach(y.rows, [&](int64_t r) {
    for (int64_t i = 0; i < y.cols; ++i) y.Row(r)[i] = FromFixed(sums.Row(r), y.cols, i);
  });
}

void HostBackend::GatherRows(Matrix<const float> x, DeviceSpan<const LogitRequest> requests,
                             Matrix<float> y) {
  for (int64_t i = 0; i < requests.size; ++i) std::copy_n(x.Row(requests[i].row), x.cols, y.Row(i));
}

}  // namespace ringlet::kernels
