// Kernels that write into parameters and their gradients. One launch serves a whole list of them.

// One call of a reference kernel. It has the blocks from `first_block` to the next job's.
struct Job {
  T* arrays[5];
  double settings[7];
  long long size, first_block;
};

// Calls work(job, first, last) for this block's part of its job.
template <class Work>
__device__ void with_own_part(const char* table, Index count, Index part, Work work) {
  const Job* jobs = reinterpret_cast<const Job*>(table);
  Index low = 0;
  for (Index high = count; high - low > 1;) {
    const Index middle = (low + high) / 2;
    (jobs[middle].first_block <= blockIdx.x ? low : high) = middle;
  }
  const Job job = jobs[low];
  const long long first = (blockIdx.x - job.first_block) * part;
  work(job, first + threadIdx.x, first + part < job.size ? first + part : job.size);
}

// The second array is the gradient, which stays as it is, and the last may be missing.
template <class Rule> __device__ void step(const char* table, Index count, Index part) {
  with_own_part(table, count, part, [](const Job& job, long long first, long long last) {
    const Rule rule(job.settings);
    for (long long i = first; i < last; i += blockDim.x) {
      float values[Rule::kArrays];
      for (int a = 0; a < Rule::kArrays; ++a)
        values[a] = job.arrays[a] ? float(job.arrays[a][i]) : 0.f;
      rule.update(values, job.arrays[Rule::kArrays - 1]);
      for (int a = 0; a < Rule::kArrays; ++a) {
        if (a != 1 && job.arrays[a]) job.arrays[a][i] = T(values[a]);
      }
    }
  });
}

extern "C" __global__ void minifw_sgd_steps(const char* table, Index count, Index part) {
  step<formulas::Sgd>(table, count, part);
}

extern "C" __global__ void minifw_adam_steps(const char* table, Index count, Index part) {
  step<formulas::Adam>(table, count, part);
}

// A job has a gradient, the flag to set if that is not finite, and the factor to multiply it by.
extern "C" __global__ void minifw_unscale(const char* table, Index count, Index part) {
  with_own_part(table, count, part, [](const Job& job, long long first, long long last) {
    const float factor = job.settings[0];
    for (long long i = first; i < last; i += blockDim.x) {
      const float value = job.arrays[0][i];
      if (!isfinite(value)) *reinterpret_cast<bool*>(job.arrays[1]) = true;
      job.arrays[0][i] = T(value * factor);
    }
  });
}

// Adam for some distinct rows, which are all that `grad` has.
extern "C" __global__ void minifw_adam_rows(T* parameter, T* average, T* square_average,
                                            const T* grad, const long long* rows, Index count,
                                            Index height, Index width, double step_size,
                                            double beta1, double beta2, double eps) {
  const double settings[] = {step_size, beta1, beta2, 1, eps, 0, 1};
  const formulas::Adam rule(settings);
  FOR_EACH_THREAD(i, count * width) {
    if (rows[i / width] >= height) continue;  // it has failed its check
    const Index at = rows[i / width] * width + i % width;
    float values[] = {parameter[at], grad[i], average[at], square_average[at], 0};
    rule.update(values, false);
    parameter[at] = T(values[0]), average[at] = T(values[2]), square_average[at] = T(values[3]);
  }
}
