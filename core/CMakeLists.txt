ringlet_library(core
  FOLDERS . os
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE Boost::headers spdlog::spdlog)
target_compile_definitions(ringlet_core PRIVATE RINGLET_VERSION="${PROJECT_VERSION}")
