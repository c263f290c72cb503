# All but the daemon is free of gRPC, so that it can be tested under ThreadSanitizer.
ringlet_library(worker
  SOURCES collective_bench.cc control.cc dspark_drafter.cc engram_memory.cc entry_maker.cc
          epilogue.cc epoch_work.cc executor.cc experts.cc forward_pass.cc
          grouped_query_attention.cc held_shard.cc latent_attention.cc layer_stack.cc
          nccl_collective.cc ngram_drafter.cc residual.cc ring.cc sampler.cc shard_weights.cc
          sparse_attention.cc step_rows.cc telemetry.cc workspace.cc
  PUBLIC ringlet_kernels ringlet_model ringlet_transport
  PRIVATE ringlet_hub Boost::headers)

# A program that links it also links a CUDA back end: ringlet_cuda, or the tests' emulated one.
ringlet_library(worker_daemon
  SOURCES coordinator_stream.cc device.cc worker.cc
  PUBLIC ringlet_worker
  PRIVATE ringlet_proto)
