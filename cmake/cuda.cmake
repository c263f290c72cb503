# The CUDA toolkit and NCCL's header are used if they are there.

option(RINGLET_CUDA "Build the CUDA back end, if the toolkit is found" ON)
# The last is PTX, which the driver compiles for any other GPU from Ampere on.
set(RINGLET_CUDA_ARCHITECTURES "90a-real;120a-real;121a-real;80-virtual"
    CACHE STRING "GPUs to compile for")

set(RINGLET_HAS_CUDA OFF)
set(RINGLET_HAS_NCCL OFF)
set(RINGLET_HAS_CUBLAS OFF)

# It exists while the build lacks the toolkit or NCCL, and holds what find-cuda.sh printed. The
# Makefile configures again when that changes.
set(cuda_incomplete ${PROJECT_BINARY_DIR}/cuda-incomplete)
file(REMOVE ${cuda_incomplete})
if(NOT RINGLET_CUDA)
  message(STATUS "Building without CUDA, since RINGLET_CUDA is off")
  return()
endif()
set(find_cuda ${PROJECT_SOURCE_DIR}/deploy/find-cuda.sh)

# Sets `nvcc` to the first of the arguments that is new enough, or with none, to the machine's.
function(find_nvcc)
  execute_process(COMMAND ${find_cuda} ${ARGN} OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^nvcc=([^\n]+)" found "${found}")
  set(nvcc "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

# `status` is for a machine with no GPU. One that has a GPU gets a warning, with the remedy.
function(report_incomplete found status)
  execute_process(COMMAND ${find_cuda} OUTPUT_FILE ${cuda_incomplete})
  execute_process(COMMAND ${CMAKE_COMMAND} -E echo "${found}"
                  COMMAND ${PROJECT_SOURCE_DIR}/deploy/cuda-advice.sh
                  OUTPUT_VARIABLE advice COMMAND_ERROR_IS_FATAL ANY)
  if(advice)
    string(REPLACE "\n" "\n " advice "${advice}")  # CMake reflows lines that are not indented.
    message(WARNING " ${advice}")
  else()
    message(STATUS "${status}")
  endif()
endfunction()

# A build folder keeps its toolkit until another is named, so that `sudo make install`, with another
# PATH, changes nothing.
set(nvcc "")
if(CUDAToolkit_NVCC_EXECUTABLE AND "${CUDAToolkit_ROOT}" STREQUAL "${RINGLET_LAST_CUDA_ROOT}")
  find_nvcc(${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT nvcc)
  if(CUDAToolkit_ROOT)
    set(named_nvcc ${CUDAToolkit_ROOT}/bin/nvcc)
  elseif(CMAKE_CUDA_COMPILER)
    find_program(named_nvcc ${CMAKE_CUDA_COMPILER} NO_CACHE REQUIRED)
  endif()
  find_nvcc(${named_nvcc})
  if(named_nvcc AND NOT nvcc)
    message(FATAL_ERROR "${named_nvcc} is missing, or older than 12.9. Name another toolkit with "
                        "-DCUDAToolkit_ROOT, or build for the CPU with -DRINGLET_CUDA=OFF.")
  endif()
  # What was learnt of an older toolkit would be mixed with this one.
  get_directory_property(stale CACHE_VARIABLES)
  list(FILTER stale INCLUDE REGEX "^CUDA(Toolkit)?_")
  list(REMOVE_ITEM stale CUDAToolkit_ROOT)
  foreach(variable IN LISTS stale)
    unset(${variable} CACHE)
  endforeach()
  file(REMOVE ${PROJECT_BINARY_DIR}/CMakeFiles/${CMAKE_VERSION}/CMakeCUDACompiler.cmake)
  set(RINGLET_LAST_CUDA_ROOT "${CUDAToolkit_ROOT}" CACHE INTERNAL "")
endif()
if(NOT nvcc)
  report_incomplete("" "Building without CUDA, which needs the toolkit, 12.9 or later")
  return()
endif()

set(CUDAToolkit_NVCC_EXECUTABLE ${nvcc} CACHE FILEPATH "The CUDA compiler")
find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND)
  unset(CUDAToolkit_NVCC_EXECUTABLE CACHE)
  message(FATAL_ERROR "${nvcc} has no CUDA runtime beside it. Install the whole toolkit, name "
                      "another with -DCUDAToolkit_ROOT, or build for the CPU with -DRINGLET_CUDA=OFF.")
endif()
message(STATUS "Building with CUDA ${CUDAToolkit_VERSION}: ${nvcc}")
set(RINGLET_HAS_CUDA ON)

# Sanitizers cannot see into nvcc's code. Their builds check the kernels under the emulator.
if(NOT RINGLET_SANITIZE)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_ARCHITECTURES ${RINGLET_CUDA_ARCHITECTURES})
  enable_language(CUDA)
  # CMake 3.25 does not know that nvcc has C++20.
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA17_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA17_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

# Only the toolkit's own header, since another version's does not compile with it.
foreach(folder IN LISTS CUDAToolkit_INCLUDE_DIRS)
  if(EXISTS ${folder}/cublasLt.h)
    set(RINGLET_HAS_CUBLAS ON)
  endif()
endforeach()

if(NOT EXISTS "${NCCL_INCLUDE_DIR}/nccl.h")
  unset(NCCL_INCLUDE_DIR CACHE)  # It may have gone with an earlier toolkit.
endif()
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  set(RINGLET_HAS_NCCL ON)
  # After the standard folders, since it may be one of them.
  set(RINGLET_NCCL_INCLUDES ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
  list(TRANSFORM RINGLET_NCCL_INCLUDES PREPEND -idirafter)
else()
  report_incomplete("nvcc=${nvcc}" "Building without NCCL, which needs nccl.h")
endif()
