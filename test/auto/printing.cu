#include "calls.hpp"

__global__ void say(int number) { printf("kernel %d\n", number); }

void print_in_kernel(int number) { say<<<1, 1>>>(number); }
