/* Runs the factorizations of complex matrices. Compiled once per variant; see cpu/simd.h. */
#define LANE_COMPLEX

#include "cpu/region/steps.h"
#include "lanes/factorizations.h"

/* Each has one copy of its algorithm, for any sizes. */
#define DEFINE_COMPLEX_STEP(name)                                                                  \
    void LANES_NAME(complex_##name)(lam_strip * strip, const lam_instruction *in)                  \
    {                                                                                              \
        lane_call call = call_of(strip, in);                                                       \
        EACH_TILE(lane_##name, call);                                                              \
    }

DEFINE_COMPLEX_STEP(trsm)
DEFINE_COMPLEX_STEP(potrf)
DEFINE_COMPLEX_STEP(lu)
DEFINE_COMPLEX_STEP(qr)
DEFINE_COMPLEX_STEP(det)
DEFINE_COMPLEX_STEP(cofactor)
DEFINE_COMPLEX_STEP(asymmetry)

void LANES_NAME(complex_eigh)(lam_strip *strip, const lam_instruction *in)
{
    run_abreast(strip, in, eigh_abreast);
}

void LANES_NAME(complex_svd)(lam_strip *strip, const lam_instruction *in)
{
    run_abreast(strip, in, svd_abreast);
}
