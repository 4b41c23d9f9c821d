// The only member of a static library, which the linker meets after cudag-intercept.

#ifndef __clang_analyzer__  // The linter chooses a standard of its own.
static_assert(__cplusplus == 201703L, "cudag-intercept must leave the C++ standard as it is");
#endif

__global__ void nothing() {}

int main(int argc, char** /*argv*/) {
  if (argc > 1) nothing<<<1, 1>>>();
}
