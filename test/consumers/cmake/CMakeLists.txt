cmake_minimum_required(VERSION 3.22)
project(consumer CXX CUDA)

find_package(cudag 0.1 REQUIRED)

add_executable(plain ../plain.cpp)
target_link_libraries(plain PRIVATE cudag::cudag)

add_executable(ten_lines ../ten_lines.cu)
target_link_libraries(ten_lines PRIVATE cudag::cudag)

add_executable(intercepted ../intercepted.cu)
target_link_libraries(intercepted PRIVATE cudag::intercept)
