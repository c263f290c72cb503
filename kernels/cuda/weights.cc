// Puts weights into the layout of weight_layout.h.
#include <algorithm>
#include <cstring>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/weight_layout.h"
#include "kernels/ops/general_weight.h"

namespace ringlet::kernels::cuda {
namespace {

// Deals each row of `plane` over the groups, `run` bytes to each, from `offset` in the group.
void Deal(const quant::Plane& plane, int64_t run, int64_t offset, const WeightLayout& layout,
          std::byte* to) {
  for (int64_t row = 0; row < plane.rows; ++row) {
    std::byte* place = to + layout.GroupAt(row / kPanelRows, 0) + offset + row % kPanelRows * run;
    for (int64_t at = 0; at < plane.row_bytes; at += run, place += layout.group_bytes) {
      std::memcpy(place, plane.Row(row) + at, std::min(run, plane.row_bytes - at));
    }
  }
}

void ArrangeCsfScales(const quant::CsfPlane& plane, const WeightLayout& layout, std::byte* to) {
  auto* exceptions = reinterpret_cast<uint32_t*>(to + layout.extras);
  uint32_t next = 0;
  for (int64_t first = 0; first < plane.rows; first += kPanelRows) {
    auto* panel = new (to + layout.scales + first / kPanelRows * layout.scale_pitch)
        WeightLayout::CsfPanel{.first_exception = next};
    auto* masks = reinterpret_cast<uint16_t*>(panel + 1);
    for (int64_t r = 0; r < kPanelRows; ++r) {
      panel->bases[r] = plane.slabs[plane.BaseAt(first + r)];
      for (int64_t c = 0; c < plane.cols; ++c) masks[c] |= plane.Bit(first + r, c) << r;
    }
    for (; next < plane.exceptions.size(); ++next) {
      const int64_t position = quant::PositionOf(plane.exceptions[next]) - first * plane.cols;
      if (position >= kPanelRows * plane.cols) break;
      exceptions[next] = quant::CsfException(
          position % plane.cols * kPanelRows + position / plane.cols, plane.exceptions[next] >> 24);
    }
    panel->end_exception = next;
    std::ranges::sort(exceptions + panel->first_exception, exceptions + next, {},
                      quant::PositionOf);
  }
}

void ArrangeNvfp4Scales(const quant::PackedMatrix& piece, const WeightLayout& layout,
                        std::byte* to) {
  for (int row = 0; row < piece.rows; ++row) {
    for (int i = 0; i < piece.scales.row_bytes; ++i) {
      to[layout.GroupAt(row / kPanelRows, i / 2) + kPanelRows * kGroupInputs / 2 +
         WeightLayout::Nvfp4ScaleAt(row % kPanelRows, i % 2)] = piece.scales.Row(row)[i];
    }
  }
  std::memcpy(to + layout.extras, piece.extras.data, sizeof(float));
}

// As if the piece were a whole matrix.
std::vector<std::byte> Arrange(WeightKernel kernel, const quant::PackedMatrix& piece,
                               const WeightLayout& layout) {
  std::vector<std::byte> bytes(layout.bytes);
  std::byte* to = bytes.data();
  switch (kernel) {
    case WeightKernel::kPlain:
      Deal(piece.codes, layout.group_bytes / kPanelRows, 0, layout, to);
      break;
    case WeightKernel::kFp8:
      Deal(piece.codes, kGroupInputs, 0, layout, to);
      for (int64_t row = 0; row < DivideUp(piece.rows, piece.format.block_rows); ++row) {
        std::memcpy(to + layout.scales + row * layout.scale_pitch, piece.scales.Row(row),
                    layout.scale_pitch);
      }
      break;
    case WeightKernel::kMxfp4:
      Deal(piece.codes, kGroupInputs / 2, 0, layout, to);
      Deal(piece.scales, 1, kPanelRows * kGroupInputs / 2, layout, to);
      break;
    case WeightKernel::kMxfp4Csf:
      Deal(piece.codes, kGroupInputs / 2, 0, layout, to);
      ArrangeCsfScales(quant::CsfPlaneOf(piece), layout, to);
      break;
    case WeightKernel::kNvfp4:
      Deal(piece.codes, kGroupInputs / 2, 0, layout, to);
      ArrangeNvfp4Scales(piece, layout, to);
      break;
    case WeightKernel::kExl3: {
      const int64_t tile = layout.group_bytes / 2;
      for (int64_t k = 0; k < piece.codes.rows; ++k) {
        for (int64_t panel = 0; panel < layout.panels; ++panel) {
          std::memcpy(to + layout.GroupAt(panel, 0) + k * tile, piece.codes.Row(k) + panel * tile,
                      tile);
        }
      }
      std::memcpy(to + layout.scales, piece.scales.data, layout.extras - layout.scales);
      std::memcpy(to + layout.extras, piece.extras.data, layout.bytes - layout.extras);
      break;
    }
    case WeightKernel::kGeneral:  // WriteGeneralPiece arranges it.
      break;
  }
  return bytes;
}

void StartUpload(std::byte* to, const void* from, int64_t bytes) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, cudaStreamPerThread),
        "upload a weight");
}

void AwaitUploads() { Check(cudaStreamSynchronize(cudaStreamPerThread), "upload a weight"); }

}  // namespace

void CudaBackend::WritePiece(const Weight& weight, int64_t first_row, int64_t first_col,
                             const quant::PackedMatrix& piece) {
  if (piece.rows == 0 || piece.cols == 0) return;
  Check(cudaSetDevice(gpu_.index), "open the GPU");  // This may be a loader's thread.
  if (weight.kernel == WeightKernel::kGeneral) {
    return WriteGeneralPiece(weight, first_row, piece,
                             [](std::byte* to, const void* from, int64_t length) {
                               StartUpload(to, from, length);
                               AwaitUploads();
                             });
  }
  const quant::WeightFormat& format = weight.format;
  const WeightLayout whole(weight);
  const WeightLayout part({format, piece.rows, piece.cols, nullptr, weight.kernel});
  const std::vector<std::byte> bytes = Arrange(weight.kernel, piece, part);
  const auto upload = [&](int64_t to, int64_t from, int64_t length) {
    if (length > 0) StartUpload(weight.data + to, &bytes[from], length);
  };
  const int64_t start = whole.GroupAt(first_row / kPanelRows, first_col / kGroupInputs);
  if (part.groups == whole.groups) {
    upload(start, 0, part.scales);
  } else {
    Check(cudaMemcpy2DAsync(weight.data + start, whole.GroupAt(1, 0), bytes.data(),
                            part.GroupAt(1, 0), part.GroupAt(1, 0), part.panels,
                            cudaMemcpyHostToDevice, cudaStreamPerThread),
          "upload a weight");
  }
  // Only FP8 comes in bands that have scales of their own, and only EXL3 in columns.
  if (first_col == 0)
    upload(whole.scales + first_row / format.block_rows * whole.scale_pitch, part.scales,
           part.extras - part.scales);
  if (first_row == 0) upload(whole.extras + 2 * first_col, part.extras, part.bytes - part.extras);
  AwaitUploads();
}

}  // namespace ringlet::kernels::cuda
