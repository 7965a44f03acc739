# Builds, verifies and installs a subtile project as part of a ROCm-style CMake project.
#
#   include(Subtile.cmake)
#   subtile_add_kernels(<name> [SOURCE_DIR <folder with specs/>] [TARGETS <gpu>...]
#                       [COMPONENT <component>] [ARGS <further flags of `subtile verify`>...])
#
# subtile must be installed for the Python that CMake finds; Python3_EXECUTABLE chooses another.

cmake_minimum_required(VERSION 3.20...3.31)
include_guard(GLOBAL)

function(subtile_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE_DIR;COMPONENT" "TARGETS;ARGS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "subtile_add_kernels: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
  cmake_path(APPEND CMAKE_CURRENT_SOURCE_DIR "${arg_SOURCE_DIR}" OUTPUT_VARIABLE source)
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${name}.out")

  set(gpus ${arg_TARGETS})
  set(wanted ${GPU_TARGETS})
  if(NOT wanted)
    set(wanted ${AMDGPU_TARGETS})  # its earlier name, which many ROCm projects still take
  endif()
  if(NOT gpus AND wanted AND NOT wanted STREQUAL "all")
    _subtile_keep_served(gpus "${wanted}" "${source}" "${out}")
    if(NOT gpus)
      add_custom_target(${name})
      return()
    endif()
  endif()
  list(TRANSFORM gpus REPLACE ":.*" "")  # one code object serves every xnack and sramecc setting
  list(TRANSFORM gpus PREPEND "--target=" OUTPUT_VARIABLE flags)

  # It runs on every build: subtile knows what is stale, including its own generator and toolchain.
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${name}.verified")
  add_custom_target(${name} ALL
    COMMAND "${CMAKE_COMMAND}" -E rm -f "${stamp}"
    COMMAND "${Python3_EXECUTABLE}" -m subtile verify -C "${source}" --out "${out}" ${flags} ${arg_ARGS}
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    COMMENT "Building and verifying the kernels in ${source}"
    USES_TERMINAL VERBATIM)
  set_property(TARGET ${name} APPEND PROPERTY ADDITIONAL_CLEAN_FILES "${out}" "${stamp}")

  if(gpus)
    list(TRANSFORM gpus PREPEND "${out}/lib/" OUTPUT_VARIABLE folders)
  else()
    set(folders "${out}/lib/")
  endif()
  if(arg_COMPONENT)
    set(component COMPONENT ${arg_COMPONENT})
  else()
    set(component "")
  endif()
  # A failed verification leaves its kernels in the build folder, and `cmake --install` builds nothing.
  install(CODE "
    if(NOT EXISTS [==[${stamp}]==])
      message(FATAL_ERROR [==[The kernels of ${name} have not passed verification: build it first]==])
    endif()" ${component})
  set(libdir lib)
  if(CMAKE_INSTALL_LIBDIR)  # from GNUInstallDirs, which a project with no language cannot include
    set(libdir "${CMAKE_INSTALL_LIBDIR}")
  endif()
  install(DIRECTORY ${folders} DESTINATION "${libdir}/subtile" ${component})
endfunction()

# A ROCm project's GPU_TARGETS also lists GPUs that are meant for its other code.
function(_subtile_keep_served result wanted source out)
  file(GLOB_RECURSE specs CONFIGURE_DEPENDS "${source}/specs/*")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${specs})
  execute_process(
    COMMAND "${Python3_EXECUTABLE}" -m subtile list -C "${source}" --out "${out}" --json
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    OUTPUT_VARIABLE solutions RESULT_VARIABLE failed ERROR_VARIABLE why)
  if(failed)
    message(FATAL_ERROR "subtile cannot read the specs in ${source}: ${why}")
  endif()
  set(kept "")
  foreach(gpu IN LISTS wanted)
    string(REGEX REPLACE ":.*" "" processor "${gpu}")
    string(FIND "${solutions}" "\"target\": \"${processor}\"" place)
    if(place GREATER_EQUAL 0)
      list(APPEND kept ${processor})
    else()
      message(STATUS "subtile: the specs have no kernels for ${gpu}")
    endif()
  endforeach()
  set(${result} "${kept}" PARENT_SCOPE)
endfunction()
