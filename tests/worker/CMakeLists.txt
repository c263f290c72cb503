set(engine ringlet_worker ringlet_coordinator ringlet_allocations)
set(exact engine/exact_test.cc engine/owned_rows_test.cc speculative/mtp_test.cc
          speculative/speculation_test.cc)
set(vectors engine/dry_run_test.cc engine/format_vectors_test.cc layers/deepseek_v41_vectors_test.cc)

ringlet_test(worker
  FOLDERS . engine layers sampling
  EXCEPT ${exact} ${vectors} engine/formats_test.cc
  LIBRARIES ${engine}
  LABELS threads)
ringlet_test(exact SOURCES ${exact} LIBRARIES ${engine} LABELS slow)
ringlet_test(formats SOURCES engine/formats_test.cc LIBRARIES ${engine})
ringlet_test(sharing FOLDERS sharing LIBRARIES ringlet_worker ringlet_proto)
ringlet_test(vectors SOURCES ${vectors} LIBRARIES ${engine} LABELS shared slow)

ringlet_probe(ring "ringlet_worker;ringlet_coordinator")
