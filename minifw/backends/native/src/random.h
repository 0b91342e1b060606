// The Mersenne twister MT19937. Its state is 624 words, and then how many of them have been used.
// These keep the GIL, so that two threads never get the same numbers.
#pragma once

#include "array.h"
#include "trigonometry.h"

namespace minifw {

using Word = std::uint32_t;
constexpr Index kStateWords = 624, kTwistOffset = 397;
constexpr Index kAtOnce = 2048;  // numbers, whose words are drawn at once

inline void twist(Word* key) {
  auto next = [](auto own, auto following, auto far) {
    auto mixed = (own & 0x80000000u) | (following & 0x7fffffffu);
    return far ^ (mixed >> 1) ^ (-(mixed & 1u) & 0x9908b0dfu);
  };
  auto run = [&](Index begin, Index end, Index far) {
    for_each_vector<Word>(begin, end, [=](Index k, Index n) MINIFW_INLINED {
      store(key + k, next(load(key + k, n), load(key + k + 1, n), load(key + k + far, n)), n);
    });
  };
  run(0, kStateWords - kTwistOffset, kTwistOffset);
  run(kStateWords - kTwistOffset, kStateWords - 1, kTwistOffset - kStateWords);
  key[kStateWords - 1] = next(key[kStateWords - 1], key[0], key[kTwistOffset - 1]);
}

inline void draw_words(const Array<Word>& key, Word* target, Index count) {
  require(key.is_vector_of(kStateWords + 1) && key.data[kStateWords] <= kStateWords,
          "invalid generator state");
  for (Word& used = key.data[kStateWords]; count > 0;) {
    if (used == kStateWords) twist(key.data), used = 0;
    Index run = std::min<Index>(count, kStateWords - used);
    for_each_vector<Word>(0, run, [=, source = key.data + used](Index k, Index n) MINIFW_INLINED {
      Words word = load(source + k, n);
      word ^= word >> 11, word ^= word << 7 & 0x9d2c5680u, word ^= word << 15 & 0xefc60000u;
      store(target + k, word ^ word >> 18, n);
    });
    used += run, target += run, count -= run;
  }
}

inline py::object mersenne_words(Result<Word> state, Index count) {
  auto words = Array<Word>::empty({count});
  draw_words(state, words.data, count);
  return words;
}

MINIFW_INLINE Floats units_of(Words words) {
  return __builtin_convertvector((Ints)(words & 0xffffff), Floats) * 0x1p-24f;
}

inline py::object mersenne_uniform(Result<Word> state, Index count) {
  auto units = Array<>::empty({count});
  Word words[kAtOnce];
  for (Index first = 0; first < count; first += kAtOnce) {
    Index run = std::min(kAtOnce, count - first);
    draw_words(state, words, run);
    for_each_vector(0, run, [&](Index k, Index n) MINIFW_INLINED {
      store(units.data + first + k, units_of(load(words + k, n)), n);
    });
  }
  return units;
}

// The Box-Muller transform on blocks of 16 numbers: 8 for the radii, and then 8 for the angles.
inline py::object mersenne_normal(Result<Word> state, Index count) {
  constexpr Index kHalf = 8, kStep = std::min<Index>(kLanes, kHalf);
  require(count % (2 * kHalf) == 0, "normal numbers come in whole blocks");
  Array<> values(mersenne_uniform(state, count));
  for (float* block = values.data; block < values.data + count; block += 2 * kHalf) {
    for (float* first = block; first < block + kHalf; first += kStep) {
      Floats radius = formulas::sqrt(-2.f * formulas::log(1.f - load(first, kStep)));
      Floats sine, cosine, angle = 6.28318531f * load(first + kHalf, kStep);
      Words turns = formulas::quarter_turns(angle, sine, cosine);
      radius = turns & 2 ? -radius : radius;
      store(first, radius * (turns & 1 ? -sine : cosine), kStep);
      store(first + kHalf, radius * (turns & 1 ? cosine : sine), kStep);
    }
  }
  return values;
}

inline py::object mersenne_coins(Result<Word> state, Index count, double probability) {
  require(0 <= probability && probability <= 1, "invalid probability");
  auto coins = Array<bool>::empty({count});
  auto limit = std::uint64_t(std::ceil(probability * 0x1p53));
  Word words[2 * kAtOnce];
  for (Index first = 0; first < count; first += kAtOnce) {
    Index run = std::min(kAtOnce, count - first);
    draw_words(state, words, 2 * run);
    bool* to = coins.data + first;
    MINIFW_UNROLL for (Index k = 0; k < run; ++k) {
      to[k] = (std::uint64_t(words[2 * k] & 0x1fffff) << 32 | words[2 * k + 1]) < limit;
    }
  }
  return coins;
}

inline py::object mersenne_permutation(Result<Word> state, Index count) {
  auto order = Array<Index>::empty({count});
  std::iota(order.data, order.data + count, 0);
  Word words[kAtOnce];
  for (Index k = 0; k < count - 1; ++k) {
    if (k % kAtOnce == 0) draw_words(state, words, std::min(kAtOnce, count - 1 - k));
    std::swap(order.data[k], order.data[k + words[k % kAtOnce] % (count - k)]);
  }
  return order;
}

}  // namespace minifw
