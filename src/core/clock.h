/* A clock that never goes back. */
#ifndef LAM_CORE_CLOCK_H
#define LAM_CORE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t lam_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
