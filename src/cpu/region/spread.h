/* Routines that are cut up for Lamina's threads, each of which calls the library alone.
 *
 * OpenBLAS's own workers spin for a tenth of a second after a call, on the cores that a program's
 * next step needs, and cannot be interrupted. No cut depends on how many threads turn up. */
#ifndef LAM_CPU_REGION_SPREAD_H
#define LAM_CPU_REGION_SPREAD_H

#include "core/arith.h"
#include "cpu/cpu.h"
#include "cpu/region/fortran.h"
#include "cpu/team.h"

enum { GRANULE = 16 };

/* Of the column-major matrix that the library sees. */
static inline char *entry_at(const lam_routine *r, char *tile, const lam_stored *m, int64_t row,
                             int64_t col)
{
    return tile + m->offset + (row + col * m->leading) * lam_entry_bytes(r);
}

static inline int block_size(double ideal, int least, int most)
{
    return (int)lam_min(lam_max(lam_round_up((int64_t)ideal, GRANULE), least), most);
}

/* Runs tasks 0 to count - 1, which the threads take in that order, unless the run is stopped. */
typedef void lam_spread_task(const void *job, int index);
void lam_spread(const lam_lapack_call *call, int count, lam_spread_task *task, const void *job);

lam_lapack_runner lam_run_triangle, lam_run_inversion, lam_run_potrf, lam_run_lu;

/* wide_qr.c, which leaves the threads to the library. The workspace is in elements. */
lam_lapack_runner lam_run_wide_qr;
int64_t lam_wide_qr_workspace(const lam_routine *r);

#endif
