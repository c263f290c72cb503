// cuBLASLt cannot drive an emulated GPU, so this program stands in for the library. It multiplies
// as the library's manual says: column-major matrices, D = alpha * op(A) * B + beta * C.
#if RINGLET_HAS_CUBLAS
#include <cublasLt.h>

#include "kernels/check/random_matrix.h"
#include "kernels/check/rig.h"
#include "kernels/reference/reference_backend.h"
#include "tests/kernels/cuda/backends.h"

namespace {

struct StandInLayout {
  cudaDataType type;
  int64_t rows;
  int64_t cols;
  int64_t pitch;

  static StandInLayout Of(cublasLtMatrixLayout_t layout) {
    StandInLayout own{};
    std::memcpy(&own, layout, sizeof own);
    return own;
  }
  float At(const void* data, int64_t row, int64_t col) const {
    return LoadElement(type == CUDA_R_16BF ? ringlet::DType::kBf16 : ringlet::DType::kF32,
                       static_cast<const std::byte*>(data), col * pitch + row);
  }
};

int cublas_matmuls = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// the names are the library's.
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return CUBLAS_STATUS_SUCCESS; }
size_t cublasLtGetVersion() { return 130100; }

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t pitch) {
  const StandInLayout own{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), pitch};
  std::memcpy(layout, &own, sizeof own);
  return pitch >= own.rows ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t description, size_t,
                                               cublasComputeType_t, cudaDataType_t) {
  description->data[0] = CUBLAS_OP_N;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  if (attribute != CUBLASLT_MATMUL_DESC_TRANSA || bytes != 4) return CUBLAS_STATUS_INVALID_VALUE;
  description->data[0] = *static_cast<const int32_t*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t of_a, const void* b,
                              cublasLtMatrixLayout_t of_b, const void* beta, const void*,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t of_d,
                              const cublasLtMatmulAlgo_t*, void* workspace, size_t bytes,
                              cudaStream_t stream) {
  const StandInLayout left = StandInLayout::Of(of_a);
  const StandInLayout right = StandInLayout::Of(of_b);
  const StandInLayout out = StandInLayout::Of(of_d);
  if (description->data[0] != CUBLAS_OP_T || left.rows != right.rows || out.rows != left.cols ||
      out.cols != right.cols || out.type != CUDA_R_32F || *static_cast<const float*>(beta) != 0 ||
      reinterpret_cast<uintptr_t>(workspace) % 256 != 0)
    return CUBLAS_STATUS_INVALID_VALUE;
  cudaStreamSynchronize(stream);
  std::memset(workspace, 0xFF, bytes);
  for (int64_t i = 0; i < out.rows * out.cols; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < left.rows; ++k)
      sum += left.At(a, k, i % out.rows) * right.At(b, k, i / out.rows);
    static_cast<float*>(d)[i / out.rows * out.pitch + i % out.rows] =
        *static_cast<const float*>(alpha) * static_cast<float>(sum);
  }
  ++cublas_matmuls;
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace ringlet::kernels {
namespace {

// Scratch memory has room for the inputs and 128 of the outputs, so each GEMM takes two bands.
TEST(Cublas, MultipliesUnpackedBandsOfEveryTunedFormat) {
  for (const NamedFormat& named : kTypicalFormats) {
    const RandomMatrix matrix(named.format, 144, 160, 1);
    const auto multiply = [&](Backend& backend) {
      Rig rig{backend};
      const Matrix<float> y = rig.Output(256, matrix.rows());
      backend.Linear(rig.WholeNumbers(y.rows, matrix.cols()), matrix.On(backend), {}, 0.5F, y);
      return rig.Fetch(y.Flat());
    };
    if (TunedFormatOf({.format = named.format,
                       .kernel = FastestKernelFor(named.format.encoding)}) >= TunedFormat::kExl3)
      continue;
    cublas_matmuls = 0;
    const Floats got = multiply(*MakeGpuBackend("cublas", 1, {150'000, 0, ""}));
    const Floats expected = multiply(*MakeReferenceBackend());
    const float largest = std::ranges::max(expected);
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_NEAR(got[i], expected[i], 0x1p-8 * largest) << named.name;
    EXPECT_EQ(cublas_matmuls, 2) << named.name;
  }
}

TEST(Cublas, IsAbsentIfItsLibraryIs) {
  const Readiness readiness =
      MakeCudaBackend(FindGpu(0), Activations::kMayRound, {kKiB, 0, "libabsent.so"})
          ->ReadinessOf(KernelSlot::kDensePrefill, KernelCandidate::kCublas);
  EXPECT_EQ(readiness.state, Readiness::State::kAbsent);
  EXPECT_NE(readiness.why.find("libabsent.so"), std::string::npos);
}

}  // namespace
}  // namespace ringlet::kernels
#endif
