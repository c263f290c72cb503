ringlet_test(coordinator
  SOURCES outlook_test.cc plan_test.cc scheduler_test.cc trace_file_test.cc
  LIBRARIES ringlet_coordinator nlohmann_json::nlohmann_json)
ringlet_test(admission
  SOURCES allotment_test.cc fabric_test.cc gpu_admission_test.cc membership_test.cc repair_test.cc
  LIBRARIES ringlet_coordinator)
ringlet_test(recovery SOURCES recovery_test.cc LIBRARIES ringlet_coordinator)
ringlet_test(front SOURCES choice_test.cc LIBRARIES ringlet_front)
ringlet_test(http_server SOURCES http_server_test.cc LIBRARIES ringlet_http_server LABELS threads)
ringlet_test(protocol SOURCES protocol_test.cc LIBRARIES ringlet_coordinator ringlet_proto)
