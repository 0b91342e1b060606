// Kernels that slide a window: the steps around a convolution's matrix products, and pooling.
//
// A *place* is an element of the output, and a *tap* one of the window. The patches of a run of
// places, counted through the whole batch, make the *columns* [channel, tap, place].

struct Window {
  Index size[3], stride[3], dilation[3], before[3];

  __device__ Index taps() const { return size[0] * size[1] * size[2]; }

  // Calls visit(tap, element) with what each tap meets from that place, even in the padding.
  template <class Visit> __device__ void for_each_tap(const Spot& place, Visit visit) const {
    auto meets = [&](int axis, Index tap) {
      return place.at[axis] * stride[axis] + tap * dilation[axis] - before[axis];
    };
    for (Index d = 0, tap = 0; d < size[0]; ++d) {
      for (Index h = 0; h < size[1]; ++h) {
        for (Index w = 0; w < size[2]; ++w, ++tap) {
          visit(tap, Spot{place.image, place.channel, {meets(0, d), meets(1, h), meets(2, w)}});
        }
      }
    }
  }

  // Calls visit(tap, place) for each of the places from which some tap meets that element.
  template <class Visit>
  __device__ void for_each_place(const Images<const T>& places, const Spot& element,
                                 Visit visit) const {
    Spot place = element;
    auto reaches = [&](int axis, Index tap) {
      const Index offset = element.at[axis] + before[axis] - tap * dilation[axis];
      place.at[axis] = offset / stride[axis];
      return offset >= 0 && offset % stride[axis] == 0 && place.at[axis] < places.extent[axis];
    };
    for (Index d = 0; d < size[0]; ++d) {
      if (!reaches(0, d)) continue;
      for (Index h = 0; h < size[1]; ++h) {
        if (!reaches(1, h)) continue;
        for (Index w = 0; w < size[2]; ++w) {
          if (reaches(2, w)) visit((d * size[1] + h) * size[2] + w, place);
        }
      }
    }
  }
};

__device__ T finished(float sum, const T* bias, Index channel, float slope) {
  if (bias) sum += float(bias[channel]);
  return T(slope == 0 ? formulas::elementwise::relu_(sum)
                      : formulas::elementwise::leaky_relu_(sum, slope));
}

// The columns of x for `count` places from `first` on. Of `places`, only the shape is used.
extern "C" __global__ void minifw_gather(T* columns, Images<const T> x, Images<const T> places,
                                         Window window, Index first, Index count) {
  FOR_EACH_THREAD(i, x.channels * count) {
    const Index channel = i / count, column = i % count, place = first + column;
    T* own = columns + channel * window.taps() * count + column;
    window.for_each_tap(
        places.spot(place / places.area(), channel, place % places.area()),
        [&](Index tap, Spot met) { own[tap * count] = x.has(met) ? x[met] : T(0.f); });
  }
}

// Puts the sums [channel, place] of those places into the result, with the bias and leaky ReLU.
extern "C" __global__ void minifw_finish_convolution(Images<T> result, const float* sums,
                                                     const T* bias, Index first, Index count,
                                                     double slope) {
  FOR_EACH_THREAD(i, result.channels * count) {
    const Index channel = i / count, place = first + i % count;
    result[result.spot(place / result.area(), channel, place % result.area())] =
        finished(sums[i], bias, channel, slope);
  }
}

// The transpose of `gather`: each element collects its terms, so there are no atomics. `first` is
// within the first image, which goes on from what it holds unless the run starts with it.
extern "C" __global__ void minifw_add_columns(Images<T> result, const float* columns, const T* bias,
                                              Images<const T> places, Window window, Index first,
                                              Index count) {
  FOR_EACH_THREAD(i, result.size()) {
    const Spot element = result.in_row_major_order(i);
    const bool goes_on = first && !element.image;
    float sum = goes_on ? float(result[element]) : 0.f;
    window.for_each_place(places, element, [&](Index tap, Spot place) {
      const Index column = place.image * places.area() + places.position(place) - first;
      if (0 <= column && column < count) {
        sum += columns[(element.channel * window.taps() + tap) * count + column];
      }
    });
    result[element] = finished(sum, goes_on ? nullptr : bias, element.channel, 1);
  }
}

// Convolution with one filter for each channel, or its transpose. Without a weight, it pools sums.
extern "C" __global__ void minifw_depthwise(Images<T> result, Images<const T> x, const T* weight,
                                            const T* bias, Window window, double slope,
                                            bool transposed) {
  FOR_EACH_THREAD(i, result.size()) {
    const Spot own = result.in_memory_order(i);
    float sum = 0;
    auto add = [&](Index tap, Spot met) {
      const float factor = weight ? float(weight[own.channel * window.taps() + tap]) : 1.f;
      sum += factor * (x.has(met) ? float(x[met]) : 0.f);
    };
    if (transposed) window.for_each_place(x, own, add);
    if (!transposed) window.for_each_tap(own, add);
    result[own] = finished(sum, bias, own.channel, slope);
  }
}

extern "C" __global__ void minifw_max_pool(Images<T> maxima, Images<long long> positions,
                                           Images<const T> x, Window window) {
  FOR_EACH_THREAD(i, maxima.size()) {
    const Spot place = maxima.in_memory_order(i);
    float best = minus_infinity();
    Index position = -1;
    window.for_each_tap(place, [&](Index, Spot met) {
      if (!x.has(met)) return;
      const float value = x[met];
      if (value > best || value != value || position < 0) best = value, position = x.position(met);
    });
    maxima[place] = T(best), positions[place] = position < 0 ? 0 : position;
  }
}

// Adds each value at its position in its channel of `sums`, where each has `area` elements.
extern "C" __global__ void minifw_unpool(float* sums, Images<const T> values,
                                         const long long* positions, Index area) {
  FOR_EACH_THREAD(i, values.size()) {
    atomicAdd(sums + i / values.area() * area + positions[i],
              float(values[values.in_row_major_order(i)]));
  }
}
