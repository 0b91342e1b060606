// What every CUDA source starts with. `launching.py` has declared two types before this: T, the
// elements' (float or a half type), and Index, which has 64 bits only for arrays that need them.
// Whatever T is, arithmetic is in float.

__device__ inline float minus_infinity() { return __int_as_float(0xff800000); }

// Each of `count` items goes to one thread of the grid, or to one block.
#define FOR_EACH_THREAD(i, count)                                           \
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < (count); \
       i += Index(gridDim.x) * blockDim.x)
#define FOR_EACH_BLOCK(i, count) for (Index i = blockIdx.x; i < (count); i += gridDim.x)
#define FOR_EACH_IN_BLOCK(i, count) for (Index i = threadIdx.x; i < (count); i += blockDim.x)

// Every thread of a block, which is whole warps, gets the combination of all their values.
template <class Combine> __device__ float across_block(float value, Combine combine) {
  __shared__ float of_warp[32];
  for (int distance = 16; distance; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  if (blockDim.x == 32) return value;
  __syncthreads();  // the last call's values may still be being read
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

// The sum, and the largest, of term(0) to term(count - 1), which the block's threads share out.
template <class Term> __device__ float block_sum(Index count, Term term) {
  float sum = 0;
  FOR_EACH_IN_BLOCK(k, count) sum += term(k);
  return across_block(sum, [](float a, float b) { return a + b; });
}

template <class Term> __device__ float block_peak(Index count, Term term) {
  float peak = minus_infinity();
  FOR_EACH_IN_BLOCK(k, count) peak = formulas::larger(peak, term(k));
  return across_block(peak, [](float a, float b) { return formulas::larger(a, b); });
}

struct Spot {
  Index image, channel, at[3];
};

// A batch of volumes, with any strides. An image is a volume of one slice, a signal of one row.
template <class Element> struct Images {
  Element* data;
  long long stride[5];
  Index images, channels, extent[3];

  __device__ Index area() const { return extent[0] * extent[1] * extent[2]; }
  __device__ Index size() const { return images * channels * area(); }
  __device__ Index position(const Spot& s) const {
    return (s.at[0] * extent[1] + s.at[1]) * extent[2] + s.at[2];
  }

  __device__ Spot spot(Index image, Index channel, Index position) const {
    Index row = position / extent[2];
    return {image, channel, {row / extent[1], row % extent[1], position % extent[2]}};
  }
  __device__ Spot in_row_major_order(Index i) const {
    Index plane = i / area();
    return spot(plane / channels, plane % channels, i % area());
  }
  // Neighbouring threads should touch neighbouring memory, in channels-last images too.
  __device__ Spot in_memory_order(Index i) const {
    if (stride[1] != 1) return in_row_major_order(i);
    Index pixel = i / channels;
    return spot(pixel / area(), i % channels, pixel % area());
  }

  __device__ bool has(const Spot& s) const {
    return 0 <= s.at[0] && s.at[0] < extent[0] && 0 <= s.at[1] && s.at[1] < extent[1] &&
           0 <= s.at[2] && s.at[2] < extent[2];
  }
  __device__ Element& operator[](const Spot& s) const {
    return data[s.image * stride[0] + s.channel * stride[1] + s.at[0] * stride[2] +
                s.at[1] * stride[3] + s.at[2] * stride[4]];
  }
};
