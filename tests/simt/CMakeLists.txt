if(NOT RINGLET_HAS_CUDA)
  return()
endif()
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS context)

# The CUDA back end on the CPU. Nothing in the product links it.
get_target_property(kernels ringlet_cuda_host KERNELS)
ringlet_sources(kernels SOURCES ${kernels})
set(as_cxx -xc++ -include ${CMAKE_CURRENT_SOURCE_DIR}/twins.h -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${as_cxx}")
ringlet_library(cuda_emulated COMPUTES
  APART fibers.cc runtime.cc twins.cc ${sources}
  PUBLIC ringlet_cuda_host
  PRIVATE Boost::context)

add_executable(ringlet_emulated)
target_link_libraries(ringlet_emulated PRIVATE ringlet_cli ringlet_worker_daemon ringlet_cuda_emulated)
set_target_properties(ringlet_emulated PROPERTIES
  OUTPUT_NAME ringlet RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)
