ringlet_library(json_file SOURCES json_file.cc PUBLIC ringlet_core nlohmann_json::nlohmann_json)
ringlet_library(model_files
  SOURCES layout.cc safetensors.cc safetensors_entries.cc
  PUBLIC ringlet_json_file)
add_subdirectory(engram)
add_subdirectory(hub)
add_subdirectory(tokenizer)
add_subdirectory(chat)

ringlet_library(model
  SOURCES block_sizes.cc checkpoint.cc config.cc description.cc footprint.cc generation_defaults.cc
          shard.cc synth.cc synth_presets.cc work.cc
          families/decoder.cc families/rotary.cc families/sparse_decoder.cc
          families/sparse_tensors.cc families/table_writer.cc families/tensor_table.cc
          families/deepseek_v3.cc families/deepseek_v4.cc families/deepseek_v41.cc
          families/granitemoe.cc families/llama.cc families/minimax_m2.cc families/qwen2.cc
          families/dspark.cc families/qwen3.cc families/qwen3_moe.cc
          formats/announced.cc formats/catalogue.cc formats/format.cc formats/part_reader.cc
          formats/csf.cc formats/exl3.cc formats/flat.cc formats/fp8.cc formats/mxfp4.cc
          formats/plain.cc formats/transposed.cc
  PUBLIC ringlet_engram ringlet_model_files ringlet_tokenizer)
