/* The calling thread's treatment of subnormal numbers, which cost some processors a hundred times
 * what others do. */
#ifndef LAM_CPU_FLOAT_MODE_H
#define LAM_CPU_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

static inline void lam_restore_float_mode(uint64_t mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

/* Has them read, and written, as zeros. Gives the mode to restore. */
static inline uint64_t lam_flush_subnormals(void)
{
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
    lam_restore_float_mode(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
    enum { FLUSH_TO_ZERO = 1 << 24 };
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    lam_restore_float_mode(mode | FLUSH_TO_ZERO);
#endif
    return mode;
}

#endif
