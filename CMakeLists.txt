cmake_minimum_required(VERSION 3.25)
project(Ringlet VERSION 0.1.0 LANGUAGES CXX)

option(RINGLET_TESTS "Build the tests" ON)
set(RINGLET_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/options.cmake)
include(cmake/targets.cmake)
include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)

foreach(folder core quant transport kernels text model proto worker coordinator cli bench)
  add_subdirectory(${folder})
endforeach()
include(cmake/install.cmake)

if(RINGLET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
