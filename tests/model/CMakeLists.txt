set(shared published_configs_test.cc engram/vectors_test.cc)
ringlet_test(model FOLDERS . checkpoint EXCEPT ${shared} LIBRARIES ringlet_model)
ringlet_test(model_shared SOURCES ${shared} LIBRARIES ringlet_model LABELS shared)

ringlet_test(engram
  FOLDERS engram
  EXCEPT ${shared} engram/probe.cc
  LIBRARIES ringlet_model ringlet_allocations
  LABELS threads)
ringlet_probe(engram ringlet_model)

ringlet_test(hub FOLDERS hub LIBRARIES ringlet_hub ringlet_model OpenSSL::Crypto LABELS threads)
# The page cache's tests need a disk, and /tmp may be tmpfs.
set_tests_properties(hub PROPERTIES ENVIRONMENT TMPDIR=${CMAKE_CURRENT_BINARY_DIR})
