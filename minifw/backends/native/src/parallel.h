// The one thread pool, on which every kernel runs, matrix products included.
//
// Work is cut into numbered tasks. How it is cut never depends on who is free, so results are the
// same from run to run at a given thread count. Each thread starts on a run of tasks of its own, so
// that it meets the part of an array that it wrote last, and then helps with the others' runs.
// Tasks run without the GIL.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "array.h"
#include "memory.h"

namespace minifw {

inline std::atomic<int> thread_count{1};

class ThreadPool {
 public:
  using Task = std::function<void(Index)>;

  static ThreadPool& instance() {
    // A child of fork has no workers and perhaps a held lock, so it gets a new pool. No pool is
    // ever destroyed, as its workers may outlive the interpreter.
    static ThreadPool* pool = [] {
      system::at_fork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  MINIFW_APART void run(Index count, bool shares, const Task& task) {
    // While another Python thread has the pool, this one does all of its own tasks.
    std::unique_lock<std::mutex> turn(in_use_, std::defer_lock);
    if (!shares || !turn.try_lock()) {
      for (Index index = 0; index < count; ++index) task(index);
      return;
    }
    resize(thread_count - 1);
    Index threads = runs_.size();
    for (Index k = 0; k < threads; ++k) {
      runs_[k].next.store(count * k / threads, std::memory_order_relaxed);
      runs_[k].end = count * (k + 1) / threads;
    }
    Job job{task};
    job_ = &job;
    announce();
    work(job, 0);
    job_ = nullptr;
    spin_until([&] { return working_ == 0; }, std::chrono::hours(1 << 20));
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  struct Job {
    const Task& task;
    std::atomic<bool> failed{false};
    std::exception_ptr failure{};
  };
  struct alignas(64) Run {
    std::atomic<Index> next;
    Index end;
  };

  void work(Job& job, std::size_t own) {
    try {
      for (std::size_t k = 0; k < runs_.size(); ++k) {
        Run& run = runs_[(own + k) % runs_.size()];
        for (Index index; run.next < run.end && (index = run.next++) < run.end;) job.task(index);
      }
    } catch (...) {
      if (!job.failed.exchange(true)) job.failure = std::current_exception();
    }
  }

  // Yielding now and then lets whoever is awaited run, should it share this core.
  template <class Done>
  static void spin_until(const Done& done, std::chrono::nanoseconds patience) {
    auto start = std::chrono::steady_clock::now();
    for (unsigned turn = 1; !done(); ++turn) {
#if defined(__SSE2__)
      _mm_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
      if (turn % 512) continue;
      if (std::chrono::steady_clock::now() - start > patience) return;
      std::this_thread::yield();
    }
  }

  void resize(std::size_t size) {
    if (workers_.size() > size) {
      stopping_ = true;
      announce();
      for (std::thread& worker : workers_) worker.join();
      workers_.clear();
      stopping_ = false;
    }
    if (runs_.size() != size + 1) runs_ = std::vector<Run>(size + 1);
    while (workers_.size() < size) {
      workers_.emplace_back([this, own = workers_.size() + 1, seen = +news_] { serve(own, seen); });
    }
  }

  void announce() {
    ++news_;
    if (sleeping_ > 0) {
      std::lock_guard<std::mutex> lock(sleep_);
      wake_.notify_all();
    }
  }

  void serve(std::size_t own, std::uint64_t seen) {
    while (true) {
      wait_for_news(seen);
      seen = news_;
      if (stopping_) return;
      ++working_;  // before looking at the job, which then cannot go away
      if (Job* job = job_) work(*job, own);
      --working_;
    }
  }

  // In a training step the next kernel comes sooner than a sleeping thread can be woken.
  void wait_for_news(std::uint64_t seen) {
    spin_until([&] { return news_ != seen; }, std::chrono::milliseconds(1));
    if (news_ != seen) return;
    std::unique_lock<std::mutex> lock(sleep_);
    ++sleeping_;
    wake_.wait(lock, [&] { return news_ != seen; });
    --sleeping_;
  }

  std::vector<std::thread> workers_;
  std::vector<Run> runs_;  // the caller's, then each worker's
  std::mutex in_use_, sleep_;
  std::condition_variable wake_;
  std::atomic<Job*> job_{nullptr};
  std::atomic<std::uint64_t> news_{0};
  std::atomic<int> working_{0}, sleeping_{0};
  std::atomic<bool> stopping_{false};
};

// How many threads a job is worth, given its cost in simple operations on one element.
inline Index threads_for(double cost) {
  constexpr double kLeastCost = 32768;  // about ten microseconds
  return static_cast<Index>(std::clamp<double>(cost / kLeastCost, 1, thread_count.load()));
}

// Lets other Python threads run for the length of a scope. A kernel of several jobs has one around
// them all, so that it waits for the GIL only once.
class WithoutGil {
 public:
  WithoutGil() {
    if (!depth_++) released_.emplace();
  }
  ~WithoutGil() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
  std::optional<py::gil_scoped_release> released_;
};

// Calls body(task) for each task below `count`, on up to `threads` threads.
template <class Body> void run_tasks(Index count, Index threads, const Body& body) {
  const WithoutGil scope;
  ThreadPool::instance().run(count, threads > 1 && count > 1, std::cref(body));
}

// Calls body(begin, end) on parts of [0, count), where each item has the given cost.
template <class Body> void parallel_for(Index count, double cost_each, const Body& body) {
  Index threads = threads_for(count * cost_each);
  // A few parts for each thread let the others make up for one that is held up.
  Index parts = std::min(count, threads == 1 ? 1 : 4 * threads);
  run_tasks(parts, threads, [&](Index k) { body(count * k / parts, count * (k + 1) / parts); });
}

}  // namespace minifw
