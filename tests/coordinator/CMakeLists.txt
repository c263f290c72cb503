ringlet_test(coordinator
  FOLDERS . fabric membership planner scheduler
  EXCEPT recovery_test.cc scheduler/scheduler_actor_test.cc
  LIBRARIES ringlet_coordinator)
ringlet_test(recovery SOURCES recovery_test.cc LIBRARIES ringlet_coordinator)
ringlet_test(scheduler_actor
  SOURCES scheduler/scheduler_actor_test.cc
  LIBRARIES ringlet_coordinator
  LABELS threads)
ringlet_test(frontend FOLDERS server EXCEPT server/http_server_test.cc LIBRARIES ringlet_frontend)
ringlet_test(http_server SOURCES server/http_server_test.cc LIBRARIES ringlet_http_server LABELS threads)
