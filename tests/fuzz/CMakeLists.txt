set(names safetensors csf config tokenizer jinja chat tool_calls link_frames http_fields messages
          web_access expansion answer_stream kernel_choice constraints vllm_flags tiktoken
          sharing terminal)
set(symbols kSafetensors kCsf kConfig kTokenizer kJinja kChat kToolCalls kLinkFrames kHttpFields
            kMessages kWebAccess kExpansion kAnswerStream kKernelChoice kConstraints kVllmFlags
            kTiktoken kSharing kTerminal)

if(RINGLET_FUZZ)
  # The rest of the transports need not be compiled again.
  set(link_sources abort_signal.cc rendezvous.cc tcp_link.cc)
  list(TRANSFORM link_sources PREPEND ${PROJECT_SOURCE_DIR}/transport/)
  ringlet_library(fuzzed_links SOURCES ${link_sources} PUBLIC ringlet_core)
  set(links ringlet_fuzzed_links)
else()
  set(links ringlet_transport)
endif()

list(TRANSFORM names APPEND .cc OUTPUT_VARIABLE sources)
# Parsers whose own libraries would bring in most of the program.
list(APPEND sources ${PROJECT_SOURCE_DIR}/cli/expansion.cc
     ${PROJECT_SOURCE_DIR}/cli/help/spelling.cc
     ${PROJECT_SOURCE_DIR}/cli/hosts/node_orders.cc
     ${PROJECT_SOURCE_DIR}/cli/replay/answer_reader.cc
     ${PROJECT_SOURCE_DIR}/cli/speculative_config.cc
     ${PROJECT_SOURCE_DIR}/cli/terminal/paste.cc
     ${PROJECT_SOURCE_DIR}/cli/terminal/text_layout.cc
     ${PROJECT_SOURCE_DIR}/cli/vllm_flags.cc
     ${PROJECT_SOURCE_DIR}/cli/vllm_table.cc
     ${PROJECT_SOURCE_DIR}/coordinator/server/web_access.cc
     ${PROJECT_SOURCE_DIR}/worker/tuning/verdict_file.cc)
ringlet_library(fuzz_targets
  APART ${sources}
  PUBLIC ringlet_core
  PRIVATE ringlet_chat ringlet_codec ringlet_grammar ringlet_hub ringlet_jinja ringlet_model ${links})
target_compile_options(ringlet_fuzz_targets PRIVATE -O1)
ringlet_test(fuzz_replay SOURCES replay_test.cc LIBRARIES ringlet_fuzz_targets)

if(NOT RINGLET_FUZZ)
  # So that every build, and the linters, see it.
  add_library(fuzz_driver OBJECT driver.cc)
  target_link_libraries(fuzz_driver PRIVATE ringlet_core)
  target_compile_definitions(fuzz_driver PRIVATE RINGLET_FUZZ_TARGET=kConfig)
  return()
endif()

add_custom_target(fuzzers)
foreach(name symbol IN ZIP_LISTS names symbols)
  add_executable(fuzz_${name} driver.cc)
  target_link_libraries(fuzz_${name} PRIVATE ringlet_fuzz_targets)
  target_compile_definitions(fuzz_${name} PRIVATE RINGLET_FUZZ_TARGET=${symbol})
  # What the mutator does is no coverage.
  target_compile_options(fuzz_${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
