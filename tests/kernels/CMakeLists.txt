ringlet_test_objects(operation_tests
  FOLDERS pytorch
  SOURCES backend_test.cc general_test.cc packed_test.cc mla_test.cc
  LIBRARIES ringlet_kernels ringlet_model)
ringlet_test(kernels
  SOURCES cpu_test.cc op_test.cc planted_faults_test.cc rounded_test.cc
  LIBRARIES operation_tests Boost::headers
  LABELS threads)

add_subdirectory(cuda)
