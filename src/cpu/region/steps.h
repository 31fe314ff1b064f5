/* Ways to run a lane algorithm over the tiles of a strip. */
#ifndef LAM_CPU_REGION_STEPS_H
#define LAM_CPU_REGION_STEPS_H

#include "cpu/region/call.h"
#include "lanes/iteration.h"

#define EACH_TILE(algorithm, call)                                                                 \
    FOR_TILES (tile, call) report(strip, in, tile, algorithm(call))

/* Does `work` with `size` as a constant if it is small, where loops and edges would cost more than
 * the arithmetic. Scalar lanes serve too few matrices to repay the code. */
#ifdef LAM_SCALAR_LANES
#define SPECIALISE(size, work) (work)
#else
#define SPECIALISE(size, work)                                                                     \
    switch (size) {                                                                                \
    case 1: (size) = 1, (work); break;                                                             \
    case 2: (size) = 2, (work); break;                                                             \
    case 3: (size) = 3, (work); break;                                                             \
    case 4: (size) = 4, (work); break;                                                             \
    default: (work);                                                                               \
    }
#endif

typedef void abreast_algorithm(const lane_call *calls, int count, lane *codes);

INLINE void run_abreast(lam_strip *strip, const lam_instruction *in, abreast_algorithm *algorithm)
{
    lane_call call = call_of(strip, in), calls[MOST_ABREAST];
    lane codes[MOST_ABREAST];
    FOR_TILES (tile, call) {
        const int last = tile % MOST_ABREAST;
        calls[last] = call;
        if (last + 1 < MOST_ABREAST && tile + 1 < count) continue;
        algorithm(calls, last + 1, codes);
        for (int t = 0; t <= last; t++) report(strip, in, tile - last + t, codes[t]);
    }
}

#endif
