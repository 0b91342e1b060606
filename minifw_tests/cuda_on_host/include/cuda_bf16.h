// As much of CUDA's bfloat16 as CuPy uses.
#pragma once

struct __nv_bfloat16 {
  unsigned short bits;

  __nv_bfloat16() = default;
  __nv_bfloat16(float number) {  // to the nearest, and ties to even
    unsigned wide = bits_as<unsigned>(number);
    bits = number != number ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return bits_as<float>(unsigned{bits} << 16); }
};

inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 x) { return x.bits; }
inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits) {
  return bits_as<__nv_bfloat16>(bits);
}
inline int __hisnan(__nv_bfloat16 x) { return isnan(float(x)); }
inline int __hisinf(__nv_bfloat16 x) { return isinf(float(x)); }
