ringlet_library(schedule FOLDERS schedule PUBLIC ringlet_core)

ringlet_library(transport
  FOLDERS . ucx verbs
  PUBLIC ringlet_schedule
  PRIVATE OpenSSL::SSL PkgConfig::Verbs ${CMAKE_DL_LIBS})
target_include_directories(ringlet_transport SYSTEM PRIVATE ${Ucx_INCLUDE_DIRS})

if(RINGLET_HAS_NCCL)
  target_sources(ringlet_transport PRIVATE nccl/nccl.cc)
  set_source_files_properties(nccl/nccl.cc PROPERTIES COMPILE_OPTIONS "${RINGLET_NCCL_INCLUDES}")
  # So that every build, and the linters, see it.
  add_library(ringlet_no_nccl OBJECT nccl/no_nccl.cc)
  target_link_libraries(ringlet_no_nccl PRIVATE ringlet_core)
else()
  target_sources(ringlet_transport PRIVATE nccl/no_nccl.cc)
endif()
