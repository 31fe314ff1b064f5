/* t^-1 p, for a lower triangle t and a p that is the identity with its rows in some order.
 *
 * That is t^-1, whose zeros spare two thirds of a solve's work, with its columns moved. The result
 * is row-major, so the library sees its transpose. */
#include <string.h>

#include "cpu/region/spread.h"

typedef struct inversion {
    const lam_lapack_call *call;
    char *tile, *workspace;
    atomic_int next_column;
} inversion;

static char *result_at(const inversion *job, int row, int col)
{
    return entry_at(&job->call->routine, job->tile, job->call->routine.results, col, row);
}

/* Where row i of p has its 1. */
static int column_of(const inversion *job, int i)
{
    const void *order = job->tile + job->call->order.offset;
    return (int)(job->call->routine.is_double ? ((const double *)order)[i]
                                              : ((const float *)order)[i]);
}

static void restore_identity(const inversion *job)
{
    const lam_routine *r = &job->call->routine;
    const size_t size = r->is_double ? 8 : 4;
    for (int i = 0; i < r->n; i++) {
        memset(result_at(job, i, column_of(job, i)), 0, size);
        memcpy(result_at(job, i, i), constant_of(r, 1), size);
    }
}

static void solve_columns(void *argument, int thread, int team)
{
    (void)thread, (void)team;
    enum { NARROWEST = 32, WIDEST = 256 };
    inversion *job = argument;
    const lam_routine *r = &job->call->routine;
    const lam_triangle_call t = lam_triangle_call_of(r);
    const int width = block_size(r->n / (6.0 * job->call->threads), NARROWEST, WIDEST);
    const int entered = lam_blas_enter(1);
    for (int first; (first = atomic_fetch_add(&job->next_column, width)) < r->n;) {
        const int rows = r->n - first, cols = (int)lam_min(width, rows);
        if (lam_should_stop(job->call->watch, (int64_t)rows * rows * cols)) break;
        CALL(r, trsm, "R", t.upper ? "U" : "L", t.transpose ? "T" : "N",
             t.unit_diagonal ? "U" : "N", &cols, &rows, constant_of(r, 1),
             entry_at(r, job->tile, r->args, first, first), &r->args->leading,
             result_at(job, first, first), &r->results->leading, 1, 1, 1, 1);
    }
    lam_blas_leave(entered);
}

static inline void move_row(const inversion *job, int i, char *aside, const size_t size)
{
    char *row = result_at(job, i, 0);
    memcpy(aside, row, (i + 1) * size);
    memset(row, 0, (i + 1) * size);
    for (int j = 0; j <= i; j++) memcpy(row + column_of(job, j) * size, aside + j * size, size);
}

static void move_columns(void *argument, int thread, int team)
{
    const inversion *job = argument;
    const lam_routine *r = &job->call->routine;
    char *aside = job->workspace + thread * (job->call->workspace_bytes / job->call->threads);
    for (int i = thread; i < r->n; i += team)
        r->is_double ? move_row(job, i, aside, 8) : move_row(job, i, aside, 4);
}

void lam_run_inversion(const lam_lapack_call *call, char *tile, lam_handover *handover,
                       char *workspace)
{
    (void)handover;
    inversion job = {call, tile, workspace, 0};
    if (call->order.fits) restore_identity(&job);
    lam_run_team(call->watch, call->threads, solve_columns, &job);
    if (call->order.fits) lam_run_team(call->watch, call->threads, move_columns, &job);
}
