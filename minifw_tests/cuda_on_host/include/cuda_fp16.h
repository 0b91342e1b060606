// As much of CUDA's float16 as CuPy uses.
#pragma once

struct __half_raw {
  unsigned short x;
};

struct __half {
  _Float16 value;

  __half() = default;
  __half(float number) : value(number) {}
  __half(const __half_raw& raw) : value(bits_as<_Float16>(raw)) {}
  operator float() const { return value; }
  operator __half_raw() const { return bits_as<__half_raw>(value); }
};
using half = __half;

inline unsigned short __half_as_ushort(half x) { return bits_as<unsigned short>(x); }
inline half __ushort_as_half(unsigned short bits) { return bits_as<half>(bits); }
inline int __hisnan(half x) { return isnan(float(x)); }
inline int __hisinf(half x) { return isinf(float(x)); }
