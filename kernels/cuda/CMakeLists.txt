file(GLOB kernels CONFIGURE_DEPENDS *.cu)

if(RINGLET_HAS_CUDA)
  # The tests' emulator takes the same objects, and compiles the same kernels as C++.
  ringlet_library(cuda_host OBJECT FOLDERS . EXCEPT no_cuda.cc PUBLIC ringlet_kernels)
  target_include_directories(ringlet_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(ringlet_cuda_host PRIVATE RINGLET_HAS_CUBLAS=$<BOOL:${RINGLET_HAS_CUBLAS}>)
  set_target_properties(ringlet_cuda_host PROPERTIES KERNELS "${kernels}")
endif()

if(NOT RINGLET_HAS_CUDA OR RINGLET_SANITIZE)
  ringlet_library(cuda SOURCES no_cuda.cc PUBLIC ringlet_core)
  return()
endif()

# Each of these takes as long as all the others.
file(GLOB slow_kernels CONFIGURE_DEPENDS attention.cu decode_gemm.cu gemm.cu prefill_gemm.cu shared_indexer.cu
     trellis_gemm.cu)

# The runtime is linked statically, so the program starts on a machine with no driver.
ringlet_library(cuda
  SOURCES ${kernels}
  APART ${slow_kernels}
  PUBLIC ringlet_kernels
  PRIVATE ringlet_cuda_host CUDA::cudart_static)
# A kernel without launch bounds may have 512 threads, and so 128 registers.
# Warning 554 is about the views' conversion to const.
# Left to fuse multiplies and adds, it could give one expression different bits at two sites.
target_compile_options(ringlet_cuda PRIVATE
  --fmad=false --expt-relaxed-constexpr -diag-suppress=554 --maxrregcount=128)

# So that every build, and the linters, see it.
add_library(ringlet_no_cuda OBJECT no_cuda.cc)
target_link_libraries(ringlet_no_cuda PRIVATE ringlet_core)
