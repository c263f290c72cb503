# XGrammar, from the source that deploy/setup.sh unpacks. Its own CMake files would add -Werror and
# LTO. It has the same flags in every build folder, so that ccache compiles it once.

set(source ${PROJECT_SOURCE_DIR}/.cache/xgrammar-0.2.8)
if(NOT EXISTS ${source})
  message(FATAL_ERROR "${source} is missing. Run deploy/setup.sh.")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set_directory_properties(PROPERTIES COMPILE_OPTIONS -w INCLUDE_DIRECTORIES "")

file(GLOB sources ${source}/cpp/*.cc ${source}/cpp/converter_ext/*.cc ${source}/cpp/support/*.cc)
add_library(xgrammar STATIC EXCLUDE_FROM_ALL ${sources})
set_target_properties(xgrammar PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # It is not ours to lint.
target_include_directories(xgrammar SYSTEM PUBLIC ${source}/include ${source}/cpp
                           ${source}/3rdparty/dlpack/include ${source}/3rdparty/picojson)
# text/grammar/compiler.cc takes its errors and warnings.
target_compile_definitions(xgrammar PUBLIC XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_LOG_CUSTOMIZE=1)

# Packages carry these, since the program holds the library.
foreach(notice LICENSE NOTICE 3rdparty/dlpack/LICENSE)
  string(REPLACE / - name xgrammar/${notice})
  configure_file(${source}/${notice} ${PROJECT_BINARY_DIR}/licenses/${name} COPYONLY)
endforeach()
file(READ ${source}/3rdparty/picojson/picojson.h header)
string(FIND "${header}" "*/" end)
string(SUBSTRING "${header}" 0 ${end} notice)
file(WRITE ${PROJECT_BINARY_DIR}/licenses/xgrammar-3rdparty-picojson-LICENSE "${notice}")
