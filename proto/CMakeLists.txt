set(protos ringlet/v1/cluster.proto ringlet/v1/inference.proto)
ringlet_library(generated APART ${protos} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_include_directories(ringlet_generated SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
protobuf_generate(TARGET ringlet_generated LANGUAGE cpp IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
protobuf_generate(TARGET ringlet_generated LANGUAGE grpc IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR}
                  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")

ringlet_library(proto FOLDERS . PUBLIC ringlet_generated ringlet_model ringlet_schedule)
