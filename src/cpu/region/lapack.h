/* Instructions through BLAS and LAPACK. A build without them links cpu/no_blas.c, which takes none.
 */
#ifndef LAM_CPU_REGION_LAPACK_H
#define LAM_CPU_REGION_LAPACK_H

#include "kernel_ir/routine.h"

struct lam_lapack_call;

/* Works on the tile, between the hooks of lanes/library.h. */
typedef void lam_lapack_runner(const struct lam_lapack_call *call, char *tile,
                               lam_handover *handover, char *workspace);

typedef struct lam_lapack_call {
    lam_routine routine;
    int threads;
    bool inverts;     /* it solves with a lower triangle, in place, for rows of the identity */
    lam_stored order; /* of those rows, unless they are in their own */
    lam_lapack_runner *run;
    bool spreads_itself; /* over Lamina's threads, each of which uses the library alone */
    int work_length, integer_length, real_length; /* LAPACK's lwork and liwork */
    int64_t workspace_bytes;
    struct lam_watch *watch; /* of the run */
} lam_lapack_call;

/* Given the fields above `run`, fills in the rest. False if the library cannot take it. A
 * product must be one that lam_is_syrk. */
bool lam_lapack_prepare(lam_lapack_call *call);

#endif
