# All but the daemon is free of gRPC, so that it can be simulated and run under ThreadSanitizer.
ringlet_library(coordinator
  FOLDERS . fabric membership planner scheduler server
  EXCEPT coordinator.cc
  PUBLIC ringlet_model ringlet_schedule
  PRIVATE ringlet_hub ringlet_matcher OpenSSL::Crypto)

ringlet_library(frontend
  FOLDERS server/frontend
  PUBLIC ringlet_coordinator ringlet_grammar
  PRIVATE prometheus-cpp::core)

ringlet_library(http_server
  APART server/http/server.cc
  PUBLIC ringlet_core
  PRIVATE Boost::headers OpenSSL::SSL)
ringlet_library(http
  FOLDERS server/anthropic server/http server/openai server/page server/responses
  EXCEPT server/http/server.cc
  APART server/page/files.cc
  PUBLIC ringlet_frontend ringlet_http_server)

set(page ${CMAKE_CURRENT_SOURCE_DIR}/server/page/static)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed-page.cmake)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*)
add_custom_command(OUTPUT page_files.inc
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page} -DOUTPUT=page_files.inc -P ${embed}
  DEPENDS ${page_files} ${embed})
target_sources(ringlet_http PRIVATE page_files.inc)
set_property(SOURCE server/page/files.cc PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

ringlet_library(coordinator_daemon
  FOLDERS server/grpc
  SOURCES coordinator.cc
  PUBLIC ringlet_coordinator
  PRIVATE ringlet_http ringlet_proto gRPC::grpc++_reflection)
