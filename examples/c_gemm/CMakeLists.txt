cmake_minimum_required(VERSION 3.20)
project(c_gemm C)

find_package(subtile 0.1 REQUIRED)
find_library(HIP_LIBRARY amdhip64 HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES lib REQUIRED)

add_executable(gemm gemm.c)
target_compile_definitions(gemm PRIVATE KERNELS="${subtile_KERNELS_DIR}")
target_link_libraries(gemm PRIVATE subtile::subtile "${HIP_LIBRARY}")
