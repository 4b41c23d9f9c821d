# A C++17 project. cudag::cudag must raise its targets to C++20, and cudag::intercept must not.

cmake_minimum_required(VERSION 3.22)
project(standards CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

function(expect_standard name source library standard)
  add_library(${name} OBJECT ${source})
  target_compile_definitions(${name} PRIVATE EXPECTED=${standard})
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

# The package is read in another folder than those that use it, as with FetchContent. Only one folder has CUDA.
add_subdirectory(dependencies)
add_subdirectory(cuda)

expect_standard(raised standard.cpp cudag::cudag 202002L)
expect_standard(kept standard.cpp cudag::intercept 201703L)
expect_standard(kept_by_auto standard.cpp cudag::auto 201703L)
