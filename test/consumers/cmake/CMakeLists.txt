cmake_minimum_required(VERSION 3.22...3.25)
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "")
project(consumer CXX CUDA)

if(CUDAG_ARCHIVE)
  include(FetchContent)
  FetchContent_Declare(cudag URL "${CUDAG_ARCHIVE}")
  FetchContent_MakeAvailable(cudag)
else()
  # What a project written for the first release asks for.
  find_package(cudag 0.1 REQUIRED)
endif()

add_executable(plain ../plain.cpp)
target_link_libraries(plain PRIVATE cudag::cudag)

add_executable(ten_lines ../ten_lines.cu)
target_link_libraries(ten_lines PRIVATE cudag::cudag)

add_executable(intercepted ../intercepted.cu)
target_link_libraries(intercepted PRIVATE cudag::intercept cudag::cudag)

add_executable(batched ../batched.cu)
target_link_libraries(batched PRIVATE cudag::auto)
