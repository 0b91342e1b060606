// Layer norm and RMS norm, a row to a block; and the sums over channels that batch norm and the
// gradients of parameters need.

// `moments` gets each row's mean (0 unless it `centers`) and the inverse of its spread.
extern "C" __global__ void minifw_layer_norm(T* result, float* moments, const T* x,
                                             const float* weight, const float* bias, Index rows,
                                             Index width, double eps, bool centers) {
  FOR_EACH_BLOCK(row, rows) {
    const T* values = x + row * width;
    const float center =
        centers ? block_sum(width, [&](Index k) { return float(values[k]); }) / width : 0.f;
    const float squares = block_sum(width, [&](Index k) {
      return formulas::elementwise::squared_deviation_(float(values[k]), center);
    });
    const float scale = 1.f / sqrt(squares / width + float(eps));
    FOR_EACH_IN_BLOCK(k, width) {
      result[row * width + k] = T(formulas::elementwise::normalized_(
          float(values[k]), center, weight ? scale * weight[k] : scale, bias ? bias[k] : 0.f));
    }
    if (!threadIdx.x) moments[2 * row] = center, moments[2 * row + 1] = scale;
  }
}

extern "C" __global__ void minifw_layer_norm_gradient(T* result, const T* grad, const T* x,
                                                      const float* weight, const float* moments,
                                                      Index rows, Index width, bool centers) {
  FOR_EACH_BLOCK(row, rows) {
    const Index start = row * width;
    const float center = moments[2 * row], scale = moments[2 * row + 1];
    auto weighted = [&](Index k) { return float(grad[start + k]) * (weight ? weight[k] : 1.f); };
    auto standard = [&](Index k) { return (float(x[start + k]) - center) * scale; };
    const float mean = centers ? block_sum(width, weighted) / width : 0.f;
    const float along =
        block_sum(width, [&](Index k) { return weighted(k) * standard(k); }) / width;
    FOR_EACH_IN_BLOCK(k, width) {
      result[start + k] = T((weighted(k) - mean - standard(k) * along) * scale);
    }
  }
}

// For each channel of x [outer, channels, inner], `factor` times the sums of a and of a * d.
//
// d is x less its channel's `center`, or x standardised by its row's `moments`, or just x; a is
// `grad`, or else d. A block's x runs over channels and its y over their elements, which the
// grid's y cuts into parts: `sums` is [parts, 2, channels]. No atomics, so the result repeats.
extern "C" __global__ void minifw_channel_sums(float* sums, const T* x, const T* grad,
                                               const float* center, const float* moments,
                                               Index outer, Index channels, Index inner,
                                               double factor) {
  __shared__ float plain[256], weighted[256];
  const Index channel = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index count = channel < channels ? outer * inner : 0;
  float first = 0, second = 0;
  for (Index k = blockIdx.y * blockDim.y + threadIdx.y; k < count; k += gridDim.y * blockDim.y) {
    const Index row = k / inner, at = (row * channels + channel) * inner + k % inner;
    float d = float(x[at]) - (center ? center[channel] : 0.f);
    if (moments) d = (d - moments[2 * row]) * moments[2 * row + 1];
    const float a = grad ? float(grad[at]) : d;
    first += a, second += a * d;
  }
  const int own = threadIdx.y * blockDim.x + threadIdx.x;
  for (int half = blockDim.y / 2; half; half /= 2) {
    if (half <= threadIdx.y && threadIdx.y < 2 * half) plain[own] = first, weighted[own] = second;
    __syncthreads();
    const int other = own + half * blockDim.x;
    if (threadIdx.y < half) first += plain[other], second += weighted[other];
  }
  if (threadIdx.y || channel >= channels) return;
  sums[2 * Index(blockIdx.y) * channels + channel] = first * float(factor);
  sums[(2 * Index(blockIdx.y) + 1) * channels + channel] = second * float(factor);
}
