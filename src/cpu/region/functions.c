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

void (*const LANES_NAME(functions)[])(void) = {LAM_FUNCTION_TABLE(ADDRESS)};

#endif
