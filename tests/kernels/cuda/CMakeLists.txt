# One suite, on a GPU and under the emulator. Without a GPU, or without the toolkit, the first skips.
ringlet_test_objects(cuda_tests
  SOURCES backends.cc model_test.cc passes_test.cc ring_test.cc tuned_test.cc
  LIBRARIES ringlet_worker ringlet_coordinator)
ringlet_test(gpu LIBRARIES cuda_tests operation_tests ringlet_cuda LABELS slow)
if(RINGLET_STRICT AND RINGLET_CUDA AND NOT RINGLET_HAS_NCCL)
  message(FATAL_ERROR "A strict build leaves out no test, and these need the CUDA toolkit and "
                      "nccl.h. Install them, or configure with RINGLET_STRICT=OFF.")
endif()
if(NOT RINGLET_HAS_CUDA)
  message(STATUS "Skipping the emulated CUDA tests, which need the toolkit's headers")
  return()
endif()

ringlet_test(emulated
  SOURCES cublas_test.cc decode_test.cc election_test.cc emulator_test.cc graph_test.cc
  LIBRARIES cuda_tests operation_tests ringlet_cuda_emulated
  LABELS slow)
target_compile_options(emulated_test PRIVATE -Wno-unknown-pragmas)
target_compile_definitions(emulated_test PRIVATE RINGLET_HAS_CUBLAS=$<BOOL:${RINGLET_HAS_CUBLAS}>)
set_target_properties(emulated_test PROPERTIES ENABLE_EXPORTS ON)  # It stands in for cuBLASLt.

if(RINGLET_HAS_NCCL)
  ringlet_test(nccl SOURCES nccl_test.cc LIBRARIES ringlet_worker ringlet_cuda_emulated LABELS slow)
  target_compile_options(nccl_test PRIVATE ${RINGLET_NCCL_INCLUDES})
  set_target_properties(nccl_test PROPERTIES ENABLE_EXPORTS ON)  # It stands in for the library.
endif()
