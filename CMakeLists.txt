# For FetchContent and add_subdirectory. This describes no build: while CMake configures, it has Meson build and
# install cudag in the binary folder, and then reads the installed package.

cmake_minimum_required(VERSION 3.22)
project(cudag CXX)

set(CUDAG_MESON_OPTIONS "" CACHE STRING "A list of further arguments for `meson setup`")

find_package(CUDAToolkit 12.8 REQUIRED)
find_program(CUDAG_MESON meson)
if(NOT CUDAG_MESON)
  message(FATAL_ERROR "cudag is built with Meson and Ninja. Install them, for example with: pip install meson ninja")
endif()

if(BUILD_SHARED_LIBS)
  set(linkage shared)
else()
  set(linkage static)
  set(cudag_USE_STATIC_LIBS TRUE)
endif()

set(build "${PROJECT_BINARY_DIR}/meson")
set(prefix "${PROJECT_BINARY_DIR}/prefix")
set(environment "PATH=${CUDAToolkit_BIN_DIR}:$ENV{PATH}" "CXX='${CMAKE_CXX_COMPILER}'")
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND environment "NVCC_CCBIN=${CMAKE_CUDA_HOST_COMPILER}")
endif()
set(meson "${CMAKE_COMMAND}" -E env --unset=DESTDIR ${environment} "${CUDAG_MESON}")

# Meson remembers its compilers and options, so other ones need a fresh start. So does a set-up that was cut short.
string(SHA1 settings "${CMAKE_CXX_COMPILER};${CMAKE_CUDA_HOST_COMPILER};${CUDAToolkit_BIN_DIR};${CUDAToolkit_VERSION};\
${linkage};${CUDAG_MESON_OPTIONS}")
set(again --reconfigure)
if(NOT EXISTS "${build}/set-up-${settings}")
  file(REMOVE_RECURSE "${build}" "${prefix}")
  set(again "")
endif()

# The build happens here, so a change to the sources must make CMake configure again.
file(GLOB_RECURSE sources include/* intercept/* lib/* meson/packaging/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources} meson.build)

message(STATUS "Building cudag with Meson in ${build}")
execute_process(
  COMMAND ${meson} setup ${again} "${build}" "${PROJECT_SOURCE_DIR}" "--prefix=${prefix}" --libdir=lib
          -Dauto_features=disabled -Db_ndebug=if-release -Ddefault_library=${linkage} -Dlibrary_units=4
          ${CUDAG_MESON_OPTIONS}
  COMMAND_ERROR_IS_FATAL ANY)
file(TOUCH "${build}/set-up-${settings}")
execute_process(COMMAND ${meson} install -C "${build}" --quiet --only-changed COMMAND_ERROR_IS_FATAL ANY)

include("${prefix}/lib/cmake/cudag/cudag-config.cmake")
set_target_properties(cudag::cudag cudag::auto cudag::intercept PROPERTIES IMPORTED_GLOBAL TRUE)
