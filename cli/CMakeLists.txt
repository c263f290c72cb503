# Objects, so that the tests can link the same program with an emulated GPU.
ringlet_library(cli OBJECT
  FOLDERS . flags help hosts replay terminal
  PUBLIC ringlet_coordinator_daemon ringlet_worker_daemon ringlet_hub ringlet_proto CLI11::CLI11
         CURL::libcurl OpenSSL::Crypto PkgConfig::Edit yaml-cpp)

add_executable(ringlet)
target_link_libraries(ringlet PRIVATE ringlet_cli ringlet_worker_daemon ringlet_cuda)
set_target_properties(ringlet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
