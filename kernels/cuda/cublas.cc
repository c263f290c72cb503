#include "kernels/cuda/cublas.h"

#include "core/error.h"
#include "transport/shared_library.h"

#if RINGLET_HAS_CUBLAS
#include <cublasLt.h>

namespace ringlet::kernels::cuda {
namespace {

class CublasLibrary final : public Cublas {
 public:
  explicit CublasLibrary(const char* file) {
    const transport::SharedLibrary find("cuBLASLt", file, RTLD_LOCAL);
    decltype(&cublasLtCreate) create = nullptr;
    decltype(&cublasLtDestroy) destroy = nullptr;
    find(create, "cublasLtCreate");
    find(destroy, "cublasLtDestroy");
    find(get_version_, "cublasLtGetVersion");
    find(init_layout_, "cublasLtMatrixLayoutInit_internal");
    find(init_description_, "cublasLtMatmulDescInit_internal");
    find(set_attribute_, "cublasLtMatmulDescSetAttribute");
    find(matmul_, "cublasLtMatmul");
    cublasLtHandle_t handle = nullptr;
    Require(create(&handle), "start");
    handle_ = {handle, destroy};
  }

  int64_t version() const override { return static_cast<int64_t>(get_version_()); }

  // Its matrices are column-major, so it is asked for y^T = weights * x^T.
  void Multiply(TypedInput x, TypedInput weights, float scale, float* y, int64_t y_pitch,
                std::span<std::byte> workspace, cudaStream_t stream) override {
    cublasLtMatmulDescOpaque_t description{};
    constexpr int32_t kTransposed = CUBLAS_OP_T;
    Require(init_description_(&description, sizeof description, CUBLAS_COMPUTE_32F, CUDA_R_32F),
            "describe a GEMM");
    Require(
        set_attribute_(&description, CUBLASLT_MATMUL_DESC_TRANSA, &kTransposed, sizeof kTransposed),
        "describe a GEMM");
    cublasLtMatrixLayoutOpaque_t a = LayoutOf(CUDA_R_16BF, x.cols, weights.rows, x.cols);
    cublasLtMatrixLayoutOpaque_t b = LayoutOf(CUDA_R_16BF, x.cols, x.rows, x.cols);
    cublasLtMatrixLayoutOpaque_t c = LayoutOf(CUDA_R_32F, weights.rows, x.rows, y_pitch);
    constexpr float kKept = 0;
    Require(matmul_(handle_.get(), &description, &scale, weights.data, &a, x.data, &b, &kKept, y,
                    &c, y, &c, /*algo=*/nullptr, workspace.data(), workspace.size(), stream),
            "multiply");
  }

 private:
  static void Require(cublasStatus_t status, std::string_view action) {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw Error("cuBLASLt failed to {} (status {})", action, static_cast<int>(status));
  }

  cublasLtMatrixLayoutOpaque_t LayoutOf(cudaDataType type, int64_t rows, int64_t cols,
                                        int64_t pitch) const {
    cublasLtMatrixLayoutOpaque_t layout{};
    Require(init_layout_(&layout, sizeof layout, type, rows, cols, pitch), "describe a matrix");
    return layout;
  }

  decltype(&cublasLtGetVersion) get_version_ = nullptr;
  decltype(&cublasLtMatrixLayoutInit_internal) init_layout_ = nullptr;
  decltype(&cublasLtMatmulDescInit_internal) init_description_ = nullptr;
  decltype(&cublasLtMatmulDescSetAttribute) set_attribute_ = nullptr;
  decltype(&cublasLtMatmul) matmul_ = nullptr;
  std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> handle_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<Cublas> OpenCublas(const char* file) {
  const std::string usual = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  return std::make_unique<CublasLibrary>(file != nullptr ? file : usual.c_str());
}

}  // namespace ringlet::kernels::cuda
#else
namespace ringlet::kernels::cuda {

std::unique_ptr<Cublas> OpenCublas(const char*) {
  throw Error("this build was made without cublasLt.h");
}

}  // namespace ringlet::kernels::cuda
#endif
