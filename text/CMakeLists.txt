ringlet_library(model_folder FOLDERS . PUBLIC ringlet_core)
# libc goes before Oniguruma, whose own `regcomp` would otherwise stand in for the system's. CMake
# would drop a plain `c`, as one that the compiler adds anyway.
ringlet_library(tokenizer
  FOLDERS tokenizer
  PUBLIC ringlet_core
  PRIVATE "-Wl,--push-state,--no-as-needed,-lc,--pop-state" PkgConfig::Oniguruma PkgConfig::Utf8proc)
ringlet_library(jinja FOLDERS jinja PUBLIC ringlet_core PRIVATE ringlet_tokenizer PkgConfig::Utf8proc)
ringlet_library(chat
  FOLDERS chat chat/calls
  PUBLIC ringlet_tokenizer
  PRIVATE ringlet_jinja ringlet_model_folder Boost::headers)
# The workers only match grammars. The coordinator also writes them.
set(matching grammar/compiler.cc grammar/token_table.cc grammar/trial.cc)
ringlet_library(matcher SOURCES ${matching} PUBLIC ringlet_tokenizer PRIVATE xgrammar)
ringlet_library(grammar
  FOLDERS grammar
  EXCEPT ${matching}
  PUBLIC ringlet_chat ringlet_matcher
  PRIVATE ringlet_jinja xgrammar)
