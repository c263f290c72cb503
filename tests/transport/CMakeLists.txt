ringlet_test(transport
  SOURCES link_test.cc schedule_test.cc
  LIBRARIES ringlet_worker ringlet_allocations
  LABELS slow)

# Apart from the others because ThreadSanitizer can follow neither UCX nor fork.
ringlet_test(shm_race
  SOURCES shm_race_test.cc
  LIBRARIES ringlet_kernels ringlet_transport
  LABELS threads)
