// What the time to compile ten_lines.cu is measured against.

__global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }

int main() {
  int* x = nullptr;
  cudaMalloc(&x, 4 * sizeof(int));
  square<<<1, 4>>>(x);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
