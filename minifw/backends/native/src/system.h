// All that the kernels need of the operating system, beyond the standard library.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(_WIN32)
#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#undef near
#undef far
#else
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace minifw::system {

enum class Pages { kLarge, kUnused };

#if defined(_WIN32)
inline void at_fork(void (*)(), void (*)(), void (*)()) {}
inline void advise(void*, std::size_t, Pages) {}  // its heap gives large blocks back by itself

inline std::size_t memory_bytes() {
  MEMORYSTATUSEX status{sizeof status};
  return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
}
#else
inline void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

// For the whole pages within a block.
inline void advise(void* block, std::size_t size, Pages kind) {
  std::uintptr_t page = sysconf(_SC_PAGESIZE), start = reinterpret_cast<std::uintptr_t>(block);
  std::uintptr_t first = (start + page - 1) / page * page, end = (start + size) / page * page;
  if (kind == Pages::kUnused && first < end) madvise((void*)first, end - first, MADV_DONTNEED);
#if defined(MADV_HUGEPAGE)
  if (kind == Pages::kLarge) madvise((void*)first, end - first, MADV_HUGEPAGE);
#endif
}

inline std::size_t memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }
#endif

}  // namespace minifw::system
