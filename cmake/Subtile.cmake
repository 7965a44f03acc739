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

  _subtile_supported_gpus(supported)
  set(gpus ${arg_TARGETS})
  if(NOT gpus AND GPU_TARGETS AND NOT GPU_TARGETS STREQUAL "all")
    _subtile_keep_supported(gpus "${GPU_TARGETS}" "${supported}")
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
  install(DIRECTORY ${folders} DESTINATION lib/subtile ${component})
endfunction()

function(_subtile_supported_gpus result)
  execute_process(
    COMMAND "${Python3_EXECUTABLE}" -c "from subtile.target import TARGETS; print(*TARGETS, sep=';', end='')"
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    OUTPUT_VARIABLE gpus RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "subtile is not installed for ${Python3_EXECUTABLE}: install it, or set Python3_EXECUTABLE")
  endif()
  set(${result} "${gpus}" PARENT_SCOPE)
endfunction()

# A ROCm project's GPU_TARGETS also lists GPUs that are meant for its other code.
function(_subtile_keep_supported result wanted supported)
  set(kept "")
  foreach(gpu IN LISTS wanted)
    string(REGEX REPLACE ":.*" "" processor "${gpu}")
    if(processor IN_LIST supported)
      list(APPEND kept ${processor})
    else()
      message(STATUS "subtile does not support ${gpu}: no kernels for it")
    endif()
  endforeach()
  set(${result} "${kept}" PARENT_SCOPE)
endfunction()
