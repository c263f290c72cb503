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
  FOLDERS server/anthropic server/http server/openai server/responses
  EXCEPT server/http/server.cc
  PUBLIC ringlet_frontend ringlet_http_server)

ringlet_library(coordinator_daemon
  FOLDERS server/grpc
  SOURCES coordinator.cc
  PUBLIC ringlet_coordinator
  PRIVATE ringlet_http ringlet_proto gRPC::grpc++_reflection)
