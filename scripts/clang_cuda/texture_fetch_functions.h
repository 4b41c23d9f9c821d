// Clang 19 includes this header in every CUDA file, and CUDA 13 no longer has it. Nothing in it is needed.
