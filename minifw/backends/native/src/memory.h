// Recycles large blocks, since the page faults of fresh memory cost more than most arithmetic.
// The kernels' scratch space comes from here, and so do the arrays that minifw has NumPy make.
//
// Idle blocks go back to the system when an allocation fails, and after ten seconds. A thread sees
// to the latter, and lives only as long as there are idle blocks.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#include "simd.h"
#include "system.h"

namespace minifw {

class BlockCache {
 public:
  static BlockCache& instance() {
    static BlockCache* cache = [] {
      system::at_fork([] { cache->mutex_.lock(); }, [] { cache->mutex_.unlock(); },
                      [] { cache->start_as_child(); });
      return new BlockCache;  // never destroyed, as arrays and the thread outlive the statics
    }();
    return *cache;
  }

  // Memory aligned to a cache line, or null if there is none. With `zero`, which is for a block
  // that has been used before, it is all zeros.
  void* allocate(std::size_t size, void (*zero)(void*, std::size_t) = nullptr) {
    if (size > PTRDIFF_MAX / 2) return nullptr;
    std::size_t capacity = size_class(size);
    if (void* block = capacity >= kSmallest ? reuse(capacity) : nullptr) {
      if (zero) zero(block, size);
      return block;
    }
    std::size_t total = capacity + sizeof(Header) + kAlignment;
    auto fresh = [=] { return zero ? std::calloc(total, 1) : std::malloc(total); };
    void* origin = fresh();
    if (!origin) {
      std::lock_guard<std::mutex> lock(mutex_);
      while (!idle_.empty()) evict();
      if (!(origin = fresh())) return nullptr;
    }
    if (capacity >= kSmallest) make_room(capacity);
    auto start = reinterpret_cast<std::uintptr_t>(origin);
    void* block =
        reinterpret_cast<void*>((start + sizeof(Header) + kAlignment) & ~(kAlignment - 1));
    header(block) = {origin, capacity};
    if (capacity >= kHuge) system::advise(block, capacity, system::Pages::kLarge);
    return block;
  }

  void release(void* block) {
    if (!block) return;
    std::size_t capacity = header(block).capacity;
    if (capacity < kSmallest) return std::free(header(block).origin);
    std::lock_guard<std::mutex> lock(mutex_);
    idle_.push_front({block, capacity, Clock::now()});
    idle_bytes_ += capacity;
    live_bytes_ -= capacity;
    while (idle_bytes_ > most_idle_bytes_ || idle_.size() > kMostBlocks) evict();
    if (!watched_) start_watching();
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
  static constexpr std::size_t kAlignment = 64, kHuge = 4 << 20;
  static constexpr std::size_t kSmallest = 32 << 10, kMostBlocks = 2048;
  static constexpr std::chrono::seconds kLongestIdle{10};
  using Clock = std::chrono::steady_clock;

  struct Header {
    void* origin;
    std::size_t capacity;
  };
  struct Idle {
    void* block;
    std::size_t capacity;
    Clock::time_point since;
  };

  static Header& header(void* block) { return static_cast<Header*>(block)[-1]; }

  // Large sizes come in eight steps to each doubling, so that similar ones share their blocks.
  static std::size_t size_class(std::size_t size) {
    return size < kSmallest ? size : round_up(size, Index{1} << (60 - __builtin_clzll(size)));
  }

  // The block of that size that was used last, as it may still be in the processor's cache.
  void* reuse(std::size_t capacity) {
    std::lock_guard<std::mutex> lock(mutex_);
    auto fits = [&](const Idle& idle) { return idle.capacity == capacity; };
    auto found = std::find_if(idle_.begin(), idle_.end(), fits);
    if (found == idle_.end()) return nullptr;
    void* block = found->block;
    idle_.erase(found);
    idle_bytes_ -= capacity;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_ += capacity);
    return block;
  }

  // However the shapes change, idle and live blocks together stay near the peak of the live ones.
  void make_room(std::size_t capacity) {
    std::lock_guard<std::mutex> lock(mutex_);
    peak_bytes_ = std::max(peak_bytes_, live_bytes_ += capacity);
    while (idle_bytes_ + live_bytes_ > peak_bytes_ + peak_bytes_ / 2 + (16 << 20)) evict();
  }

  void evict() {
    idle_bytes_ -= idle_.back().capacity;
    std::free(header(idle_.back().block).origin);
    idle_.pop_back();
  }

  void start_watching() {
    try {
      std::thread([this] { watch(); }).detach();
      watched_ = true;
    } catch (const std::system_error&) {  // at a limit on threads or on memory
      while (!idle_.empty()) evict();
    }
  }

  // Blocks only ever join at the front, so none is due before the one at the back.
  void watch() {
    std::unique_lock<std::mutex> lock(mutex_);
    while (!idle_.empty()) {
      Clock::time_point due = idle_.back().since + kLongestIdle;
      if (due <= Clock::now()) {
        // `free` alone would leave a block in the middle of the heap resident.
        system::advise(idle_.back().block, idle_.back().capacity, system::Pages::kUnused);
        evict();
        continue;
      }
      lock.unlock();
      std::this_thread::sleep_until(due);
      lock.lock();
    }
    watched_ = false;
  }

  // A child of fork has no watching thread, and would have to copy an idle block to use it.
  void start_as_child() {
    while (!idle_.empty()) evict();
    watched_ = false;
    mutex_.unlock();
  }

  std::mutex mutex_;
  bool watched_ = false;
  std::deque<Idle> idle_;  // the most recently used first
  std::size_t idle_bytes_ = 0, live_bytes_ = 0, peak_bytes_ = 0;
  const std::size_t most_idle_bytes_ = system::memory_bytes() / 8;
};

// Scratch space for the length of a scope.
template <class T> class Scratch {
 public:
  explicit Scratch(Index count, bool zeroed = false)
      : data_(count ? static_cast<T*>(allocate(count * sizeof(T))) : nullptr) {
    if (count && !data_) throw std::bad_alloc();
    if (count && zeroed) std::memset(data_, 0, count * sizeof(T));
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { release(data_); }
  operator T*() const { return data_; }

 private:
#if defined(__SANITIZE_ADDRESS__)  // it would not see an overrun into a block's spare room
  static void* allocate(std::size_t size) { return operator new(size, std::align_val_t{64}); }
  static void release(void* block) { operator delete(block, std::align_val_t{64}); }
#else
  static void* allocate(std::size_t size) { return BlockCache::instance().allocate(size); }
  static void release(void* block) { BlockCache::instance().release(block); }
#endif

  T* data_;
};

}  // namespace minifw
