// Macros that CUDA programs often define. The runtime's header comes first, as it does under nvcc.

#include <cuda_runtime_api.h>

#define A 64
#define B 64
#define C 64
#define D 64
#define E 64
#define F 64
#define G 64
#define H 64
#define I 64
#define J 64
#define K 64
#define L 64
#define M 64
#define N 64
#define O 64
#define P 64
#define Q 64
#define R 64
#define S 64
#define T 64
#define U 64
#define V 64
#define W 64
#define X 64
#define Y 64
#define Z 64
#define NX 64
#define NY 64
#define NZ 64
#define DIM 64
#define SIZE 64
#define BLOCK 64
#define BLOCKS 64
#define THREADS 64
#define TILE 64
#define WIDTH 64
#define HEIGHT 64
#define PI 64
#define CHECK(call) 64
#define MIN(a, b) 64
#define MAX(a, b) 64

#include <cudag/cudag.hpp>
