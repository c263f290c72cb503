# All but the daemon is free of gRPC, so that it can be simulated and run under ThreadSanitizer.
ringlet_library(coordinator
  SOURCES admission.cc allotment.cc block_pool.cc membership.cc misfit.cc
          nccl_order.cc node_presets.cc outlook.cc paged_cache.cc plan.cc roster.cc scheduler.cc
          security.cc sequence.cc served_model.cc split.cc switchboard.cc trace_file.cc
          watchdog.cc
          fabric/findings.cc fabric/inspection.cc fabric/link_findings.cc fabric/node_findings.cc
          fabric/paths.cc fabric/probing.cc fabric/topology.cc fabric/wirings.cc
  PUBLIC ringlet_model
  PRIVATE ringlet_hub nlohmann_json::nlohmann_json OpenSSL::Crypto)

ringlet_library(front
  SOURCES front/choice.cc front/cluster_metrics.cc front/front.cc front/generation.cc
          front/job_rules.cc front/metrics.cc
  PUBLIC ringlet_chat ringlet_coordinator
  PRIVATE prometheus-cpp::core)

ringlet_library(http_server
  SOURCES http/server.cc
  PUBLIC ringlet_core
  PRIVATE Boost::headers OpenSSL::SSL)
ringlet_library(http
  SOURCES http/choice_writer.cc http/json_body.cc http/openai_reply.cc http/openai_request.cc
          http/routes.cc
  PUBLIC ringlet_front ringlet_http_server)

ringlet_library(coordinator_daemon
  SOURCES coordinator.cc rpc/cluster_service.cc rpc/guard.cc rpc/inference_service.cc
          rpc/job_codec.cc rpc/server.cc rpc/status_report.cc
  PUBLIC ringlet_coordinator
  PRIVATE ringlet_http ringlet_proto gRPC::grpc++_reflection)
