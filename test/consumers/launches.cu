// The only member of a static library, which the linker meets after cudag-intercept.

__global__ void nothing() {}

int main(int argc, char** /*argv*/) {
  if (argc > 1) nothing<<<1, 1>>>();
}
