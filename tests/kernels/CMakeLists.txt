ringlet_test_objects(operation_tests
  SOURCES backend_test.cc packed_test.cc rows_test.cc
  LIBRARIES ringlet_kernels)
ringlet_test(kernels
  SOURCES cpu_test.cc op_test.cc rounded_test.cc
  LIBRARIES operation_tests Boost::headers
  LABELS threads)

add_subdirectory(cuda)
