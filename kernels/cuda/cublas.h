#pragma once

#include <memory>
#include <span>

#include "kernels/cuda/runtime.h"
#include "kernels/ops/typed_matrix.h"

namespace ringlet::kernels::cuda {

// cuBLASLt, which is opened at run time. Failures throw Error, worded to follow a colon.
class Cublas {
 public:
  virtual ~Cublas() = default;

  virtual int64_t version() const = 0;

  // y = scale * x * weights^T. Both are BF16, and equally wide. y's rows are `y_pitch` floats
  // apart. The workspace is aligned to 256 bytes.
  virtual void Multiply(TypedInput x, TypedInput weights, float scale, float* y, int64_t y_pitch,
                        std::span<std::byte> workspace, cudaStream_t stream) = 0;
};

// With no `file`, the one that goes with this build's toolkit.
std::unique_ptr<Cublas> OpenCublas(const char* file);

}  // namespace ringlet::kernels::cuda
