// CUDA's threads on the host. threads.cpp runs them.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

// Runs body(arguments) in every thread. `sizes` has the grid's three, then the block's.
void run_grid(void (*body)(void**), const unsigned* sizes, void** arguments);

void __syncthreads();
void __syncwarp(unsigned mask = ~0u);

// The `bits` that another lane of this warp passes, or this lane's own if there is no such lane.
unsigned long long exchange_in_warp(unsigned long long bits, int lane);
int lane_in_warp();
