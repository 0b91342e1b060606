// Recycles large blocks, since the page faults of fresh memory cost more than most arithmetic.
// The kernels' scratch space comes from here, and so do the arrays that minifw has NumPy make.
#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>

#include "simd.h"

namespace minifw {

class BlockCache {
 public:
  static BlockCache& instance() {
    static BlockCache* cache = [] {
      auto unlock = [] { cache->mutex_.unlock(); };
      pthread_atfork([] { cache->mutex_.lock(); }, unlock, unlock);
      return new BlockCache;  // never destroyed, as arrays may outlive this library's statics
    }();
    return *cache;
  }

  // Memory aligned to a cache line, or null if there is none.
  void* allocate(std::size_t size, bool zeroed = false) {
    if (size > PTRDIFF_MAX / 2) return nullptr;
    std::size_t capacity = size_class(size);
    if (void* block = capacity >= kSmallest ? reuse(capacity) : nullptr) {
      return zeroed ? std::memset(block, 0, size) : block;
    }
    std::size_t total = capacity + sizeof(Header) + kAlignment;
    void* origin = zeroed ? std::calloc(total, 1) : std::malloc(total);
    if (!origin) return nullptr;
    auto start = reinterpret_cast<std::uintptr_t>(origin);
    void* block =
        reinterpret_cast<void*>((start + sizeof(Header) + kAlignment) & ~(kAlignment - 1));
    header(block) = {origin, capacity};
#ifdef MADV_HUGEPAGE
    if (capacity >= kHuge) {
      madvise(reinterpret_cast<void*>(round_up(start, kPage)), capacity - kPage, MADV_HUGEPAGE);
    }
#endif
    return block;
  }

  void release(void* block) {
    if (!block) return;
    std::size_t capacity = header(block).capacity;
    if (capacity < kSmallest || capacity > kMostBytes / 2) return std::free(header(block).origin);
    std::lock_guard<std::mutex> lock(mutex_);
    idle_.push_front({block, capacity});
    idle_bytes_ += capacity;
    while (idle_bytes_ > kMostBytes || idle_.size() > kMostBlocks) {
      idle_bytes_ -= idle_.back().capacity;
      std::free(header(idle_.back().block).origin);
      idle_.pop_back();
    }
  }

  void* resize(void* block, std::size_t size) {
    void* moved = allocate(size);
    if (moved && block) {
      std::memcpy(moved, block, std::min(size, header(block).capacity));
      release(block);
    }
    return moved;
  }

  std::size_t idle_bytes() {
    std::lock_guard<std::mutex> lock(mutex_);
    return idle_bytes_;
  }

 private:
  static constexpr std::size_t kAlignment = 64, kPage = 4096, kHuge = 4 << 20;
  static constexpr std::size_t kSmallest = 32 << 10, kMostBytes = 256 << 20, kMostBlocks = 1024;

  struct Header {
    void* origin;
    std::size_t capacity;
  };
  struct Idle {
    void* block;
    std::size_t capacity;
  };

  static Header& header(void* block) { return static_cast<Header*>(block)[-1]; }

  // Large sizes come in eight steps to each doubling, so that similar ones share their blocks.
  static std::size_t size_class(std::size_t size) {
    return size < kSmallest ? size : round_up(size, Index{1} << (60 - __builtin_clzll(size)));
  }

  void* reuse(std::size_t capacity) {
    std::lock_guard<std::mutex> lock(mutex_);
    auto fits = [&](const Idle& idle) { return idle.capacity == capacity; };
    auto found = std::find_if(idle_.begin(), idle_.end(), fits);
    if (found == idle_.end()) return nullptr;
    void* block = found->block;
    idle_.erase(found);
    idle_bytes_ -= capacity;
    return block;
  }

  std::mutex mutex_;
  std::deque<Idle> idle_;  // the most recently used first
  std::size_t idle_bytes_ = 0;
};

// Scratch space for the length of a scope.
template <class T> class Scratch {
 public:
  explicit Scratch(Index count, bool zeroed = false)
      : data_(static_cast<T*>(BlockCache::instance().allocate(count * sizeof(T), zeroed))) {
    if (!data_) throw std::bad_alloc();
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { BlockCache::instance().release(data_); }
  operator T*() const { return data_; }

 private:
  T* data_;
};

}  // namespace minifw
