# Defines the target subtile::subtile, and subtile_KERNELS_DIR: the folder to give subtile_open, if the
# kernels' packages have the same prefix.
get_filename_component(_subtile_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(subtile_KERNELS_DIR "${_subtile_prefix}/lib/subtile")
if(NOT TARGET subtile::subtile)
  add_library(subtile::subtile SHARED IMPORTED)
  set_target_properties(subtile::subtile PROPERTIES
    IMPORTED_LOCATION "${_subtile_prefix}/lib/libsubtile.so"
    IMPORTED_SONAME libsubtile.so
    INTERFACE_INCLUDE_DIRECTORIES "${_subtile_prefix}/include")
endif()
unset(_subtile_prefix)
