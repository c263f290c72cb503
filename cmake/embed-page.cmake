# cmake -DFOLDER=... -DOUTPUT=... -P embed-page.cmake
# Writes a row of the table in coordinator/server/page/files.cc for each file in FOLDER.

set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
set(rows "")
foreach(name IN LISTS names)
  cmake_path(GET name EXTENSION LAST_ONLY extension)
  if(NOT DEFINED type${extension})  # An editor's backup, perhaps.
    continue()
  endif()
  set(path /page/${name})
  if(name STREQUAL index.html)
    set(path /)
  endif()
  file(SIZE ${FOLDER}/${name} size)
  file(READ ${FOLDER}/${name} bytes HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
  string(APPEND rows "{\"${path}\", \"${type${extension}}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "${rows}")
