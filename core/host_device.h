#pragma once

// Marks an inline function that CUDA kernels call too. They may call any constexpr function as it
// is.
#ifdef __CUDACC__
#define RINGLET_HOST_DEVICE __host__ __device__ inline
#else
#define RINGLET_HOST_DEVICE inline
#endif
