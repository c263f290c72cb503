ringlet_test(worker
  SOURCES allocations.cc control_test.cc forward_pass_test.cc sampler_test.cc
          sparse_model_test.cc
  LIBRARIES ringlet_worker ringlet_coordinator Boost::headers
  LABELS threads)
ringlet_test(exact
  SOURCES allocations.cc exact_test.cc speculation_test.cc
  LIBRARIES ringlet_worker ringlet_coordinator)
ringlet_test(formats SOURCES formats_test.cc LIBRARIES ringlet_worker ringlet_coordinator)
ringlet_test(vectors
  SOURCES deepseek_v41_vectors_test.cc format_vectors_test.cc
  LIBRARIES ringlet_worker ringlet_coordinator Boost::headers
  LABELS shared)
