#pragma once

// The parts of a transformer that are not matrix products. Each row of a batch is one sequence.
// `Position` converts to `int`, and `Cache` to `half*`.

#include <cuda_fp16.h>

#include "common/cuda.hpp"

namespace example {

inline constexpr int layers = 24;
inline constexpr int width = 1024;
inline constexpr int head_width = 64;
inline constexpr int heads = width / head_width;
inline constexpr int hidden_width = 2816;
inline constexpr int vocabulary = 32000;
#ifdef ANY_BATCH
inline constexpr int largest_batch = 64;
#else
inline constexpr int largest_batch = 8;
#endif

inline constexpr int warp = 32;
inline constexpr int attention_warps = 16;

/// The cache is laid out by position first, so growing it keeps every entry at its offset.
inline constexpr std::size_t cache_per_position = std::size_t{layers} * largest_batch * 2 * width;

struct Sequence {
  int token;
  int first_position;
  int next_position;
};

struct Pick {
  int token;
  float logit;
};

__device__ inline float warp_sum(float value) {
  for (int distance = warp / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// In a grid of heads by rows, the index of this lane's pair of elements in an activation.
__device__ inline unsigned pair_index() { return (blockIdx.y * heads + blockIdx.x) * warp + threadIdx.x; }

/// The same pair of a key in the cache. The value is `width / 2` pairs further on.
__device__ inline half2* cached_key(half* cache, int position, int layer) {
  half* row = cache + position * cache_per_position + (layer * largest_batch + blockIdx.y) * 2 * width;
  return reinterpret_cast<half2*>(row) + blockIdx.x * warp + threadIdx.x;
}

/// Looks up each row's token. A row that sat out the last step starts a new sequence.
template <class Position>
__global__ void embed(Sequence* sequences, const half* table, float* residual, half* delta, Position now) {
  const int position = now;
  Sequence& sequence = sequences[blockIdx.x];
  if (threadIdx.x == 0 && (position == 0 || sequence.next_position != position))
    sequence = {position * largest_batch + static_cast<int>(blockIdx.x), position, position};
  __syncthreads();
  const unsigned i = blockIdx.x * width + threadIdx.x;
  residual[i] = 0;
  delta[i] = table[sequence.token % vocabulary * width + threadIdx.x];
}

static __global__ void add_and_normalize(float* residual, const half* delta, half* normalized) {
  __shared__ float sums[width / warp];
  static_assert(width / warp == warp);
  const unsigned i = blockIdx.x * width + threadIdx.x;
  const float value = residual[i] += __half2float(delta[i]);
  const float sum = warp_sum(value * value);
  if (threadIdx.x % warp == 0) sums[threadIdx.x / warp] = sum;
  __syncthreads();
  normalized[i] = value * rsqrtf(warp_sum(sums[threadIdx.x % warp]) / width + 1e-6F);
}

/// Turns the query and the key by the position, and appends the key and the value to the cache.
template <class Position, class Cache>
__global__ void rotate_and_append(half2* query, const half2* key, const half2* value, int layer, Position now,
                                  Cache cache) {
  const int position = now;
  float sine = 0;
  float cosine = 0;
  sincosf(position * __powf(1e-4F, static_cast<float>(threadIdx.x) / warp), &sine, &cosine);
  const auto rotated = [&](const half2& pair) {
    const float2 v = __half22float2(pair);
    return __floats2half2_rn(v.x * cosine - v.y * sine, v.x * sine + v.y * cosine);
  };
  const unsigned i = pair_index();
  half2* entry = cached_key(cache, position, layer);
  query[i] = rotated(query[i]);
  entry[0] = rotated(key[i]);
  entry[width / 2] = value[i];
}

/// A softmax-weighted sum that takes its terms one by one.
struct Blend {
  float top;
  float weight;
  float2 sum;

  __device__ void add(const Blend& other) {
    const float new_top = fmaxf(top, other.top);
    const float a = __expf(top - new_top);
    const float b = __expf(other.top - new_top);
    *this = {
        new_top, a * weight + b * other.weight, {a * sum.x + b * other.sum.x, a * sum.y + b * other.sum.y}};
  }
};

template <class Position, class Cache>
__global__ void attend(const Sequence* sequences, const half2* query, half2* out, int layer, Position now,
                       Cache entries) {
  __shared__ Blend parts[attention_warps][warp];
  const int position = now;
  half* cache = entries;
  const float2 q = __half22float2(query[pair_index()]);
  Blend blend{-1e30F, 0, {}};
  const int first = sequences[blockIdx.y].first_position + static_cast<int>(threadIdx.y);
  for (int p = first; p <= position; p += attention_warps) {
    const half2* entry = cached_key(cache, p, layer);
    const float2 key = __half22float2(entry[0]);
    const float2 value = __half22float2(entry[width / 2]);
    blend.add({warp_sum(q.x * key.x + q.y * key.y) * rsqrtf(head_width), 1, value});
  }
  parts[threadIdx.y][threadIdx.x] = blend;
  __syncthreads();
  if (threadIdx.y != 0) return;
  for (int part = 1; part < attention_warps; ++part) blend.add(parts[part][threadIdx.x]);
  out[pair_index()] = __floats2half2_rn(blend.sum.x / blend.weight, blend.sum.y / blend.weight);
}

struct Gate {
  __device__ void operator()(std::size_t i, const half* gate, half* up) const {
    const float x = gate[i];
    up[i] = x / (1 + __expf(-x)) * __half2float(up[i]);
  }
};

/// Takes each row's likeliest token.
template <class Position>
__global__ void pick(const half* logits, Sequence* sequences, Pick* picks, Position now) {
  __shared__ Pick best[width];
  Pick& mine = best[threadIdx.x];
  const half* row = logits + blockIdx.x * vocabulary;
  const auto first = static_cast<int>(threadIdx.x);
  mine = {first, row[first]};
  for (int token = first + width; token < vocabulary; token += width) {
    if (const float logit = row[token]; logit > mine.logit) mine = {token, logit};
  }
  for (unsigned distance = width / 2; distance > 0; distance /= 2) {
    __syncthreads();
    if (threadIdx.x < distance && best[threadIdx.x + distance].logit > mine.logit)
      mine = best[threadIdx.x + distance];
  }
  if (threadIdx.x != 0) return;
  picks[blockIdx.x] = mine;
  sequences[blockIdx.x].token = mine.token;
  sequences[blockIdx.x].next_position = now + 1;
}

}  // namespace example
