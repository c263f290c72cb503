ringlet_library(ops FOLDERS ops PUBLIC ringlet_quant ringlet_schedule PRIVATE Boost::headers)

ringlet_library(kernels COMPUTES
  FOLDERS check cpu host reference
  APART cpu/simd_avx2.cc cpu/simd_avx512.cc cpu/simd_neon.cc cpu/simd_neon_dotprod.cc
        cpu/simd_neon_i8mm.cc cpu/simd_portable.cc
  PUBLIC ringlet_ops)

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
