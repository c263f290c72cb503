# Only these use gRPC, so that the rest can be tested under ThreadSanitizer.
set(daemon coordinator_stream.cc device.cc worker.cc)

ringlet_library(worker
  FOLDERS . collective engine layers sampling sharing speculative tuning
  EXCEPT ${daemon}
  PUBLIC ringlet_kernels ringlet_matcher ringlet_model ringlet_transport
  PRIVATE ringlet_hub Boost::headers)
# A program that links it also links a CUDA back end: ringlet_cuda, or the tests' emulated one.
ringlet_library(worker_daemon SOURCES ${daemon} PUBLIC ringlet_worker PRIVATE ringlet_hub ringlet_proto)
