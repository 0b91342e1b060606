// One step of a recurrent layer, by the cells of formulas.h, with a thread for each unit of each
// row.
//
// `state` has h, and for an LSTM c below it, each with `batch` rows; the first `rows` of them reach
// this step. The other arrays start at this step's first row.

// In the order of `_CELLS` in recurrence.py.
template <class Body> __device__ void with_cell(Index cell, Body body) {
  if (cell == 0) body(formulas::LstmCell{});
  if (cell == 1) body(formulas::GruCell{});
  if (cell == 2) body(formulas::PlainCell<false>{});
  if (cell == 3) body(formulas::PlainCell<true>{});
}

extern "C" __global__ void minifw_cell(float* state, float* output, float* gates, float* earlier,
                                       float* kept, const float* products, const float* bias,
                                       Index cell, Index rows, Index batch, Index units) {
  with_cell(cell, [&](auto kind) {
    using Cell = decltype(kind);
    FOR_EACH_THREAD(i, rows * units) {
      const Index unit = i % units, start = (i - unit) * Cell::kGates + unit;
      const Index of_c = (Cell::kStates - 1) * batch * units + i;
      float own[Cell::kGates], from_state[Cell::kGates], h = state[i], c = state[of_c], extra = 0;
      for (int g = 0; g < Cell::kGates; ++g) {
        own[g] = gates[start + g * units];
        from_state[g] = products[start + g * units] + (bias ? bias[unit + g * units] : 0.f);
      }
      earlier[i] = h;
      Cell::step(own, from_state, h, c, extra);
      for (int g = 0; g < Cell::kGates; ++g) gates[start + g * units] = own[g];
      state[of_c] = c;  // before h, as they may be one
      state[i] = output[i] = h, kept[i] = extra;
    }
  });
}

// `state` holds the state's gradient. `for_input` and `for_state` may be one array.
extern "C" __global__ void minifw_cell_gradient(float* state, float* for_input, float* for_state,
                                                const float* grad, const float* gates,
                                                const float* earlier, const float* kept, Index cell,
                                                Index rows, Index batch, Index units) {
  with_cell(cell, [&](auto kind) {
    using Cell = decltype(kind);
    FOR_EACH_THREAD(i, rows * units) {
      const Index unit = i % units, start = (i - unit) * Cell::kGates + unit;
      const Index of_c = (Cell::kStates - 1) * batch * units + i;
      float own[Cell::kGates], through_state[Cell::kGates];
      float for_h = state[i] + grad[i], for_c = state[of_c];
      for (int g = 0; g < Cell::kGates; ++g) own[g] = gates[start + g * units];
      Cell::gradient(own, through_state, earlier[i], kept[i], for_h, for_c);
      for (int g = 0; g < Cell::kGates; ++g) {
        for_input[start + g * units] = own[g], for_state[start + g * units] = through_state[g];
      }
      state[of_c] = for_c, state[i] = for_h;
    }
  });
}
