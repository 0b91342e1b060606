// Softmax and what is built on it: attention's weights, and cross-entropy. A block takes a row.

// softmax(x)[k] = exp(x[k] - peak) / sum
struct Normalizer {
  float peak, sum;

  template <class Score> __device__ Normalizer(Index width, Score score) {
    const float largest = peak = block_peak(width, score);
    sum = block_sum(width, [&](Index k) { return exp(score(k) - largest); });
  }
};

// In an array [outer, width, inner], the first element of a row along the middle axis.
__device__ Index start_of(Index row, Index width, Index inner) {
  return row / inner * width * inner + row % inner;
}

extern "C" __global__ void minifw_softmax(T* result, const T* x, Index rows, Index width,
                                          Index inner, bool logarithm) {
  FOR_EACH_BLOCK(row, rows) {
    const Index start = start_of(row, width, inner);
    auto score = [&](Index k) { return float(x[start + k * inner]); };
    const Normalizer by(width, score);
    FOR_EACH_IN_BLOCK(k, width) {
      float shifted = score(k) - by.peak;
      result[start + k * inner] = T(logarithm ? shifted - log(by.sum) : exp(shifted) / by.sum);
    }
  }
}

template <class Gradient>
__device__ void back_through_softmax(T* result, const Gradient* grad, const T* y, Index rows,
                                     Index width, Index inner, bool logarithm, float scale) {
  FOR_EACH_BLOCK(row, rows) {
    const Index start = start_of(row, width, inner);
    const float sum = block_sum(width, [&](Index k) {
      return float(grad[start + k * inner]) * (logarithm ? 1.f : float(y[start + k * inner]));
    });
    FOR_EACH_IN_BLOCK(k, width) {
      const Index at = start + k * inner;
      const float own = grad[at], value = y[at];
      result[at] = T(scale * (logarithm ? own - exp(value) * sum : value * (own - sum)));
    }
  }
}

extern "C" __global__ void minifw_softmax_gradient(T* result, const T* grad, const T* y, Index rows,
                                                   Index width, Index inner, bool logarithm) {
  back_through_softmax(result, grad, y, rows, width, inner, logarithm, 1);
}

// softmax(scale * scores + mask) for matrices of `height` rows. A row that sees no key gives zeros.
extern "C" __global__ void minifw_attention_weights(T* weights, const float* scores,
                                                    Images<const float> mask, Index rows,
                                                    Index height, Index width, bool causal,
                                                    double scale) {
  FOR_EACH_BLOCK(row, rows) {
    const Index start = row * width, last = causal ? row % height : width;
    const float* terms = mask.data ? &mask[mask.in_row_major_order(start)] : nullptr;
    auto score = [&, factor = float(scale)](Index k) {
      if (k > last) return minus_infinity();
      return factor * scores[start + k] + (terms ? terms[k * mask.stride[4]] : 0.f);
    };
    const Normalizer by(width, score);
    const bool blind = terms && by.peak == minus_infinity();
    FOR_EACH_IN_BLOCK(k, width) {
      weights[start + k] = T(blind ? 0.f : exp(score(k) - by.peak) / by.sum);
    }
  }
}

extern "C" __global__ void minifw_scores_gradient(T* result, const float* grad, const T* weights,
                                                  Index rows, Index width, double scale) {
  back_through_softmax(result, grad, weights, rows, width, 1, false, scale);
}

// What cross-entropy remembers of a row. Its share is its label's weight, or 0 if it is ignored.
struct Sample {
  float peak, log_sum, share, loss;
};

extern "C" __global__ void minifw_cross_entropy(float* memo, const T* logits,
                                                const long long* labels, const T* weight,
                                                Index rows, Index width, long long ignored,
                                                long long* record, long long complaint) {
  FOR_EACH_BLOCK(row, rows) {
    auto score = [&](Index k) { return float(logits[row * width + k]); };
    const Normalizer by(width, score);
    if (threadIdx.x) continue;
    Sample sample{by.peak, log(by.sum), 0, 0};
    const long long label = labels[row];
    if (label != ignored && (label < 0 || label >= width)) {
      report(record, complaint, label);
    } else if (label != ignored) {
      sample.share = weight ? float(weight[label]) : 1.f;
      sample.loss = (sample.log_sum - (score(label) - by.peak)) * sample.share;
    }
    reinterpret_cast<Sample*>(memo)[row] = sample;
  }
}

// One block adds up the losses. For a mean, it also divides them and the shares by the shares' sum.
extern "C" __global__ void minifw_total_loss(T* loss, float* memo, const long long* labels,
                                             Index rows, long long ignored, bool mean) {
  Sample* samples = reinterpret_cast<Sample*>(memo);
  const float sum = block_sum(rows, [&](Index row) { return samples[row].loss; });
  const float shares = mean ? block_sum(rows, [&](Index row) { return samples[row].share; }) : 1.f;
  FOR_EACH_IN_BLOCK(row, rows) {
    if (labels[row] != ignored) samples[row].share /= shares;
  }
  if (!threadIdx.x) *loss = T(sum / shares);
}

extern "C" __global__ void minifw_cross_entropy_gradient(T* result, const T* grad, bool per_row,
                                                         const float* memo, const T* logits,
                                                         const long long* labels, Index rows,
                                                         Index width) {
  FOR_EACH_THREAD(i, rows * width) {
    const Index row = i / width;
    const Sample sample = reinterpret_cast<const Sample*>(memo)[row];
    const float probability = exp(float(logits[i]) - sample.peak - sample.log_sum);
    const float share = sample.share ? float(grad[per_row ? row : 0]) * sample.share : 0.f;
    result[i] = T((probability - (i % width == labels[row])) * share);
  }
}
