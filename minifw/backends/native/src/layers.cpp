// The layers' half of the extension module. It stands apart so that two cores share the compiling.

#define NO_IMPORT_ARRAY  // module.cpp fetches NumPy's functions for both
#include "attention.h"
#include "convolution.h"
#include "normalization.h"
#include "pooling.h"
#include "recurrent.h"
#include "softmax.h"

void add_layers(pybind11::module_& module) {
  using namespace minifw;
  module.def("layer_norm", layer_norm<float>);
  module.def("layer_norm_float64", layer_norm<double>);
  module.def("layer_norm_gradients", layer_norm_gradients<float>);
  module.def("layer_norm_gradients_float64", layer_norm_gradients<double>);
  module.def("log_softmax", softmax<true>);
  module.def("log_softmax_gradient", softmax_gradient<true>);
  module.def("softmax", softmax<false>);
  module.def("softmax_gradient", softmax_gradient<false>);
  MINIFW_BIND(attend, attend_backward, batch_norm_gradients, bin_maxima, bin_means, channel_moments,
              convolve, convolve_input_gradient, convolve_pairs, convolve_weight_gradient,
              cross_entropy, cross_entropy_gradients, max_pool, recur, recur_backward,
              spread_over_bins, unpool);
}
