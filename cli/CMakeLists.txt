# Objects, so that the tests can link the same program with an emulated GPU.
add_library(ringlet_cli OBJECT
  bench.cc bench_collective.cc chat.cc client.cc cluster.cc config_file.cc credentials.cc doctor.cc
  fabric_report.cc generate.cc local_workers.cc main.cc perplexity.cc plan.cc plan_nodes.cc
  plan_report.cc qualify.cc reference_scores.cc serve.cc speculative_config.cc status.cc
  table.cc trial_ring.cc)
target_link_libraries(ringlet_cli PUBLIC
  ringlet_coordinator_daemon ringlet_worker_daemon ringlet_hub ringlet_proto CLI11::CLI11
  OpenSSL::Crypto yaml-cpp)

add_executable(ringlet)
target_link_libraries(ringlet PRIVATE ringlet_cli ringlet_worker_daemon ringlet_cuda)
set_target_properties(ringlet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
