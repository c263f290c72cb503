# A toolchain file: builds for a DGX Spark on x86-64, with what `deploy/setup.sh check` unpacks.

set(RINGLET_GCC 13 CACHE STRING "The version of g++: 13, as on Ubuntu 24.04, or 14")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RINGLET_GCC)
cmake_path(SET cache NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.cache)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT ${cache}/aarch64)
set(CMAKE_CXX_COMPILER ${CMAKE_SYSROOT}/usr/bin/aarch64-linux-gnu-g++-${RINGLET_GCC})
set(RINGLET_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT})  # Only `cmake --install` runs it.

set(CUDAToolkit_ROOT ${cache}/cuda-spark)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
# CMake gives no sysroot to nvcc, or to the linker of a CUDA program.
set(CMAKE_CUDA_FLAGS_INIT -Xcompiler=--sysroot=${CMAKE_SYSROOT})
set(CMAKE_EXE_LINKER_FLAGS_INIT --sysroot=${CMAKE_SYSROOT})

set(CMAKE_FIND_ROOT_PATH ${CUDAToolkit_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(Protobuf_PROTOC_EXECUTABLE ${CMAKE_SYSROOT}/usr/bin/protoc CACHE FILEPATH "")
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR}
    ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)
