# `cmake --install` and the Debian package. Neither builds anything.

install(TARGETS ringlet RUNTIME DESTINATION bin)
install(DIRECTORY deploy/config deploy/monitoring DESTINATION share/ringlet)
install(PROGRAMS deploy/systemd/make-gpu-devices.sh deploy/systemd/prepare-service.sh
        DESTINATION share/ringlet)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/ringlet)
install(DIRECTORY docs ${PROJECT_BINARY_DIR}/licenses DESTINATION share/doc/ringlet)

# The units name the program by its full path, and `--prefix` is known only when installing.
install(CODE "set(templates \"${PROJECT_SOURCE_DIR}/deploy/systemd\")")
install(CODE [[
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
  string(REGEX REPLACE "/$" "" prefix "${prefix}")
  file(READ "${templates}/common.conf" common)
  string(STRIP "${common}" common)
  foreach(name ringlet ringlet-coordinator ringlet-worker@)
    set(unit "${prefix}/lib/systemd/system/${name}.service")
    message(STATUS "Installing: $ENV{DESTDIR}${unit}")
    configure_file("${templates}/${name}.service.in" "$ENV{DESTDIR}${unit}" @ONLY
                   NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
  endforeach()
]])

# The program writes its own man page and completion, so a cross build needs an emulator for them.
if(CMAKE_CROSSCOMPILING AND NOT RINGLET_EMULATOR)
  install(CODE [[message(WARNING "No man page or completion is installed. Set RINGLET_EMULATOR.")]])
else()
  set(program ${RINGLET_EMULATOR} $<TARGET_FILE:ringlet>)
  install(CODE "set(program [[${program}]])")
  install(CODE "set(written [[${PROJECT_BINARY_DIR}/help]])")
  install(CODE [[
    string(RANDOM unique)  # Several installations may run at once.
    string(APPEND written "-${unique}")
    file(MAKE_DIRECTORY "${written}")
    execute_process(COMMAND ${program} manual COMMAND gzip -9n OUTPUT_FILE "${written}/ringlet.1.gz"
                    TIMEOUT 300 COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${program} completion OUTPUT_FILE "${written}/ringlet"
                    TIMEOUT 300 COMMAND_ERROR_IS_FATAL ANY)
    file(INSTALL "${written}/ringlet.1.gz" DESTINATION "${prefix}/share/man/man1"
         NO_SOURCE_PERMISSIONS)
    file(INSTALL "${written}/ringlet" DESTINATION "${prefix}/share/bash-completion/completions"
         NO_SOURCE_PERMISSIONS)
    file(REMOVE_RECURSE "${written}")
  ]])
endif()

# Only the package writes outside the prefix, since dpkg keeps a user's changes to these files.
install(DIRECTORY deploy/config/ DESTINATION /etc/ringlet COMPONENT etc EXCLUDE_FROM_ALL)
file(GLOB conffiles RELATIVE ${PROJECT_SOURCE_DIR}/deploy/config deploy/config/*)
list(TRANSFORM conffiles REPLACE ".+" "/etc/ringlet/\\0\n")
file(WRITE ${PROJECT_BINARY_DIR}/debian/conffiles ${conffiles})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME ringlet)
set(CPACK_PACKAGE_CONTACT "Ringlet maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Serves one mixture-of-experts model across many machines")
set(CPACK_PACKAGE_DESCRIPTION
    "An OpenAI-compatible server, its workers, and their systemd units.\nNo unit is enabled.")
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} Ringlet Unspecified /
                                 ${PROJECT_BINARY_DIR} Ringlet etc /)
# Otherwise the units would name the staging folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd")
# These are opened at run time, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libnccl2, libucx0")
file(GLOB maintainer_scripts deploy/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${maintainer_scripts} ${PROJECT_BINARY_DIR}/debian/conffiles)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
