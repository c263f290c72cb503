ringlet_library(model
  FOLDERS . checkpoint checkpoint/formats engram families layers shard_cache synth
  PUBLIC ringlet_model_folder ringlet_ops ringlet_tokenizer
  PRIVATE ringlet_chat OpenSSL::Crypto)
ringlet_library(hub
  FOLDERS hub
  PUBLIC ringlet_core
  PRIVATE ringlet_model CURL::libcurl)
