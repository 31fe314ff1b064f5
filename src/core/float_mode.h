/* A thread's floating-point mode. Lamina computes in the standard one, whatever the caller's is:
 * which thread takes which matrix must not change a bit, and padding lanes must not trap. */
#ifndef LAM_CORE_FLOAT_MODE_H
#define LAM_CORE_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

typedef uint64_t lam_float_mode;

static inline void lam_restore_float_mode(lam_float_mode mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

/* Rounding to nearest, with no traps. With `flushes`, subnormal numbers, which cost some processors
 * a hundred times what others do, are read and written as zeros. Gives the mode to restore. */
static inline lam_float_mode lam_enter_float_mode(bool flushes)
{
    lam_float_mode found = 0, wanted = 0;
#if defined(__x86_64__)
    found = _mm_getcsr();
    wanted = (found & _MM_EXCEPT_MASK) | _MM_MASK_MASK |
             (flushes ? _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : 0);
#elif defined(__aarch64__)
    enum { FLUSH_TO_ZERO = 1 << 24 };
    __asm__ volatile("mrs %0, fpcr" : "=r"(found));
    wanted = flushes ? FLUSH_TO_ZERO : 0;
#else
    (void)flushes;
#endif
    if (wanted != found) lam_restore_float_mode(wanted);
    return found;
}

#endif
