/* Each function of entries by itself, for routines to call; see jit/jit.h. Compiled once per
 * variant; see cpu/simd.h. */
#include "cpu/region/call.h"

#ifdef HAS_ROUTINES

/* After the dialect. */
#include "lanes/map.h"

/* A routine has its own code for the only one with three arguments. */
#define DEFINE(id, ...)                                                                            \
    static lane call_##id(lane a, lane b)                                                          \
    {                                                                                              \
        return entry_of(id, a, b, b);                                                              \
    }
#define ADDRESS(id, ...) [id] = (void (*)(void))call_##id,

LAM_FUNCTION_TABLE(DEFINE)

static lane sine_with_cosine(lane x, lane *cosine)
{
    const sine_and_cosine both = lane_sincos(x);
    *cosine = both.cosine;
    return both.sine;
}

static lane cosine_with_sine(lane x, lane *sine)
{
    const sine_and_cosine both = lane_sincos(x);
    *sine = both.sine;
    return both.cosine;
}

/* Of the product of two entries on a Cholesky factor's diagonal; as sumlog does in interpret.c. */
static lane log_of_two_roots(lane a, lane b)
{
    const reduced_number first = reduced_of_normal(a), both = reduced_of_normal(first.m * b);
    const lane sum = log_of_reduced((reduced_number){both.m, first.exponent + both.exponent});
    return lane_select(is_nan(a), a, sum);
}

void (*const LANES_NAME(functions)[])(void) = {
    [LAM_SINE_WITH_COSINE] = (void (*)(void))sine_with_cosine,
    [LAM_COSINE_WITH_SINE] = (void (*)(void))cosine_with_sine,
    [LAM_LOG_OF_TWO_ROOTS] = (void (*)(void))log_of_two_roots,
    LAM_FUNCTION_TABLE(ADDRESS)};

#endif
