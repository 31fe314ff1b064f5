/* Lamina's dtypes, under their own names, and conversions between them. NVRTC has no headers. */
#pragma once

#define DEVICE __device__ __forceinline__

namespace dtype
{
struct boolean {
    unsigned char byte;
};
struct float16 {
    unsigned short bits;
};
struct bfloat16 {
    unsigned short bits;
};
template <class Real> struct alignas(2 * sizeof(Real)) complex {
    Real re, im;
};
typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;
typedef complex<float> complex64;
typedef complex<double> complex128;
} // namespace dtype
using namespace dtype;

/* A stored element as something to compute with. */
template <class T> DEVICE T unpack(T x)
{
    return x;
}

DEVICE bool unpack(boolean x)
{
    return x.byte != 0;
}

DEVICE float unpack(float16 x)
{
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

DEVICE float unpack(bfloat16 x)
{
    return __uint_as_float((unsigned)x.bits << 16);
}

/* The reverse, from any type that unpack gives. */
template <class T, class U> DEVICE void pack(T &to, U x)
{
    to = (T)x;
}

template <class U> DEVICE void pack(boolean &to, U x)
{
    to.byte = x != 0;
}

template <class U> DEVICE void pack(float16 &to, U x)
{
    if constexpr (sizeof(U) == 8)
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(to.bits) : "d"((double)x));
    else
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"((float)x));
}

template <class U> DEVICE void pack(bfloat16 &to, U x)
{
    unsigned bits = __float_as_uint((float)x), to_even = 0x7fff + (bits >> 16 & 1);
    to.bits = x != x ? bits >> 16 | 0x40 : (bits + to_even) >> 16;
}

template <class Real, class U> DEVICE void pack(complex<Real> &to, U x)
{
    to = {(Real)x, 0};
}

template <class Real, class U> DEVICE void pack(complex<Real> &to, complex<U> x)
{
    to = {(Real)x.re, (Real)x.im};
}

template <class To, class From> DEVICE To convert(From x)
{
    To result;
    pack(result, unpack(x));
    return result;
}

template <class Real> DEVICE complex<Real> operator+(complex<Real> a, complex<Real> b)
{
    return {a.re + b.re, a.im + b.im};
}

template <class Real> DEVICE complex<Real> operator*(complex<Real> a, complex<Real> b)
{
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class T> DEVICE T conjugate(T x)
{
    return x;
}

template <class Real> DEVICE complex<Real> conjugate(complex<Real> x)
{
    return {x.re, -x.im};
}

/* x times alpha or beta, which is whole if x is an integer. */
template <class T> DEVICE T scaled(T x, double factor)
{
    constexpr bool is_integer = (T)1 / 2 == 0;
    return x * (is_integer ? (T)(int64)factor : (T)factor);
}

template <class Real> DEVICE complex<Real> scaled(complex<Real> x, double factor)
{
    return {x.re * (Real)factor, x.im * (Real)factor};
}

/* The value of the thread whose number within the warp differs by that mask. */
template <class T> DEVICE T exchange(T x, int distance)
{
    return __shfl_xor_sync(0xffffffff, x, distance);
}

template <class Real> DEVICE complex<Real> exchange(complex<Real> x, int distance)
{
    return {exchange(x.re, distance), exchange(x.im, distance)};
}
