# Defines the target subtile::subtile, and subtile_KERNELS_DIR: the folder to give subtile_open, if the
# kernels' packages have the same prefix.
foreach(_subtile_component IN LISTS subtile_FIND_COMPONENTS)
  if(subtile_FIND_REQUIRED_${_subtile_component})
    set(subtile_FOUND FALSE)
    set(subtile_NOT_FOUND_MESSAGE "subtile has no component ${_subtile_component}")
    return()
  endif()
endforeach()
# Through a link such as /lib, the prefix would come out wrong.
get_filename_component(_subtile_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_subtile_prefix "${_subtile_prefix}/../../@UP@" ABSOLUTE)
set(subtile_KERNELS_DIR "${_subtile_prefix}/lib/subtile")
if(NOT TARGET subtile::subtile)
  add_library(subtile::subtile SHARED IMPORTED)
  set_target_properties(subtile::subtile PROPERTIES
    IMPORTED_LOCATION "${_subtile_prefix}/@LIBDIR@/@SONAME@"
    IMPORTED_SONAME @SONAME@
    INTERFACE_INCLUDE_DIRECTORIES "${_subtile_prefix}/include")
endif()
unset(_subtile_prefix)
