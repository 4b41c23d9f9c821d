set(CMAKE_CUDA_ARCHITECTURES 90)
enable_language(CUDA)

set(CMAKE_CUDA_STANDARD 17)
# nvcc only warns of a second -std.
set(CMAKE_CUDA_FLAGS -Werror=all-warnings)

expect_standard(cuda_raised standard.cu cudag::cudag 202002L)
expect_standard(cuda_kept standard.cu cudag::intercept 201703L)

add_executable(launches ../../launches.cu)
target_link_libraries(launches PRIVATE cudag::intercept)

unset(CMAKE_CUDA_STANDARD)
expect_standard(cuda_unset standard.cu cudag::cudag 202002L)
