ringlet_library(kernels COMPUTES
  SOURCES check/kernel_checks.cc check/kernel_timings.cc check/random_matrix.cc
          cpu/attention.cc cpu/machine_limits.cc cpu/projections.cc cpu/row_attention.cc
          cpu/row_operations.cc cpu/simd.cc cpu/simd_avx2.cc cpu/simd_avx512.cc
          cpu/simd_neon.cc cpu/simd_neon_dotprod.cc cpu/simd_neon_i8mm.cc
          cpu/simd_portable.cc cpu/thread_pool.cc cpu/weights.cc
          host/cached_rows.cc host/exchange.cc host/host_backend.cc host/host_memory.cc
          host/routing.cc host/sampling.cc host/streams.cc
          reference/attention.cc reference/projections.cc reference/row_operations.cc
  PUBLIC ringlet_core)

add_subdirectory(cuda)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(cpu/simd_avx2.cc PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(cpu/simd_avx512.cc PROPERTIES COMPILE_OPTIONS
    "-mfma;-mf16c;-mavx512bw;-mavx512vl;-mavx512vbmi;-mavx512vnni;-mavx512bf16")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_source_files_properties(cpu/simd_neon_dotprod.cc PROPERTIES COMPILE_OPTIONS
    -march=armv8.2-a+dotprod)
  set_source_files_properties(cpu/simd_neon_i8mm.cc PROPERTIES COMPILE_OPTIONS
    -march=armv8.2-a+dotprod+i8mm+bf16)
endif()
