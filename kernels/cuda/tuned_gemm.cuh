#pragma once

#include "kernels/cuda/gemm_problem.cuh"

// The candidates for a GEMM. Each takes a problem whose matrices all have a TunedFormat, and
// returns false, with nothing enqueued, if it leaves the problem to another kernel.
namespace ringlet::kernels::cuda {

// What the host knows of a problem.
struct GemmExtents {
  int64_t rows;
  int64_t most_inputs;
  int64_t most_outputs;
  int64_t tokens;
  TableFormats formats;
  bool aligned = true;         // As in LinearGroups.
  bool shared_expert = false;  // As in ExpertTable.
};

// The arguments of a Route.
struct RouteJob {
  Router router;
  RouterInputs inputs;
  Routing routing;
  uint64_t* digest;
};

// One launch. Unless `sum` is null, the output is published for it too.
bool RunDecodeGemm(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                   KernelCandidate candidate, const OpenSum* sum);
// The same for a router in BF16, whose last block does the routing.
bool RunDecodeGemmAndRoute(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                           const RouteJob& job);

// A dense problem has one job, here and in the next.
bool RunPrefillGemm(CudaBackend& gpu, GemmProblem p, const GemmExtents& extents,
                    KernelCandidate candidate);
bool RunCublasGemm(CudaBackend& gpu, const LinearJob& job);

// For one pass of the general GEMM, whose inputs are staged: the jobs that are all in EXL3.
void LaunchTrellisTiles(Stream& stream, const GemmProblem& p, TableFormats::Range jobs);

// Whether there are enough prefill tiles. If not, the general kernel does better by splitting the
// sums.
bool FillsTheGpu(const CudaBackend& gpu, const GemmProblem& p, const GemmExtents& extents);

// Rows of x as BF16, padded with zeros to a whole group. It is in prefill_gemm.cu.
TypedInput StageAsBf16(Stream& stream, TypedInput x, int64_t cols, std::byte* room);

inline bool IsReadInPlace(TypedInput x, int64_t cols) {
  return x.dtype == DType::kBf16 && x.cols == cols && cols % kTypedColumns == 0 &&
         reinterpret_cast<uintptr_t>(x.data) % 16 == 0;
}

// cap * tanh(x / cap).
__device__ inline float SoftCap(float x, float cap) {
  return cap * (2 * Reciprocal(1 + std::exp(-2 * x * Reciprocal(cap))) - 1);
}

__device__ inline float Activate(float gate, float up, const Glu& glu) {
  gate = Min(gate, glu.limit);
  const float sigmoid = Reciprocal(1 + std::exp(-gate));
  if (glu.is_situ()) return SoftCap(gate, glu.gate_cap) * sigmoid * SoftCap(up, glu.up_cap);
  return gate * sigmoid * Min(Max(up, -glu.limit), glu.limit);
}

}  // namespace ringlet::kernels::cuda
