// Each thread of a block is a fiber, which runs until it ends or meets a barrier. Blocks run one
// after another. Fibers are made once, and switch by longjmp: swapcontext costs a system call.

#undef _FORTIFY_SOURCE  // it would refuse a longjmp to another stack

#include "threads.h"

#include <setjmp.h>
#include <ucontext.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;
bool runs_backward;  // tests set it, to find results that depend on the order of threads

namespace {

constexpr int kMostThreads = 1024, kStackBytes = 64 << 10;

enum State { kReady, kAtWarpBarrier, kAtBlockBarrier, kDone };

struct Fiber {
  jmp_buf place;
  State state;
  bool started;
  unsigned long long offered;
  char stack[kStackBytes];
} fibers[kMostThreads];

jmp_buf scheduler;
int current, thread_count;
void (*kernel)(void**);
void** kernel_arguments;

void pause(State state) {
  fibers[current].state = state;
  if (!_setjmp(fibers[current].place)) _longjmp(scheduler, 1);
}

void serve() {
  while (true) {
    kernel(kernel_arguments);
    pause(kDone);
  }
}

void resume(Fiber& fiber) {
  if (_setjmp(scheduler)) return;
  if (fiber.started) _longjmp(fiber.place, 1);
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, kStackBytes};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

bool release(State barrier) {
  bool any = false;
  for (int thread = 0; thread < thread_count; ++thread) {
    if (fibers[thread].state == barrier) fibers[thread].state = kReady, any = true;
  }
  return any;
}

unsigned in_turn(unsigned turn, unsigned count) { return runs_backward ? count - 1 - turn : turn; }

void run_block() {
  for (int thread = 0; thread < thread_count; ++thread) fibers[thread].state = kReady;
  do {
    for (int turn = 0; turn < thread_count; ++turn) {
      current = in_turn(turn, thread_count);
      unsigned row = current / blockDim.x;
      threadIdx = {current % blockDim.x, row % blockDim.y, row / blockDim.y};
      if (fibers[current].state == kReady) resume(fibers[current]);
    }
  } while (release(kAtWarpBarrier) || release(kAtBlockBarrier));
}

}  // namespace

void run_grid(void (*body)(void**), const unsigned* sizes, void** arguments) {
  gridDim = {sizes[0], sizes[1], sizes[2]};
  blockDim = {sizes[3], sizes[4], sizes[5]};
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  kernel = body;
  kernel_arguments = arguments;
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (unsigned turn = 0; turn < gridDim.x; ++turn) {
        blockIdx.x = in_turn(turn, gridDim.x);
        run_block();
      }
    }
  }
}

void __syncthreads() { pause(kAtBlockBarrier); }
void __syncwarp(unsigned) { pause(kAtWarpBarrier); }

int lane_in_warp() { return current % warpSize; }

unsigned long long exchange_in_warp(unsigned long long bits, int lane) {
  fibers[current].offered = bits;
  __syncwarp();
  if (lane >= 0 && lane < warpSize) bits = fibers[current - lane_in_warp() + lane].offered;
  __syncwarp();
  return bits;
}
