/* The LU factorization, a panel of columns at a time. */
#include <string.h>

#include "cpu/region/spread.h"

typedef struct panels {
    const lam_routine *r;
    char *tile;
    int width, threads;
    int *pivots; /* LAPACK's: rows of the whole matrix, from 1 */
    lam_watch *watch;
} panels;

static char *at(const panels *p, int row, int col)
{
    return entry_at(p->r, p->tile, p->r->results, row, col);
}

static int width_from(const panels *p, int first, int most)
{
    return (int)lam_min(most, p->r->n - first);
}

/* A zero pivot stays on the diagonal, where later steps find it. */
static void factor(const panels *p, int first)
{
    const int rows = p->r->n - first, cols = width_from(p, first, p->width);
    int info;
    CALL(p->r, getrf, &rows, &cols, at(p, first, first), &p->r->results->leading, p->pivots + first,
         &info);
    for (int i = first; i < first + cols; i++) p->pivots[i] += first;
}

/* The rows are scattered, and the columns are seldom in the cache. LAPACK's laswp waits for each
 * entry; this asks for it a column ahead. */
static inline void exchange_entries(const panels *p, int first_row, int end_row, int col, int cols,
                                    const size_t size)
{
    const size_t pitch = p->r->results->leading * size;
    const int *pivots = p->pivots;
    for (char *column = at(p, 0, col), *end = column + cols * pitch; column < end;
         column += pitch) {
        for (int i = first_row; i < end_row; i++) {
            char *own = column + i * size, *other = column + (pivots[i] - 1) * size;
            uint64_t x, y;
            __builtin_prefetch(other + pitch, 1);
            memcpy(&x, own, size), memcpy(&y, other, size);
            memcpy(own, &y, size), memcpy(other, &x, size);
        }
    }
}

static void exchange_rows(const panels *p, int first_row, int end_row, int col, int cols)
{
    p->r->is_double ? exchange_entries(p, first_row, end_row, col, cols, 8)
                    : exchange_entries(p, first_row, end_row, col, cols, 4);
}

/* Applies the panel at `first` to some columns on its right. */
static void update(const panels *p, int first, int col, int cols)
{
    const int below = first + p->width, rows = p->r->n - below, *leading = &p->r->results->leading;
    const void *minus_one = constant_of(p->r, -1), *one = constant_of(p->r, 1);
    exchange_rows(p, first, below, col, cols);
    CALL(p->r, trsm, "L", "L", "N", "U", &p->width, &cols, one, at(p, first, first), leading,
         at(p, first, col), leading, 1, 1, 1, 1);
    CALL(p->r, gemm, "N", "N", &rows, &cols, &p->width, minus_one, at(p, below, first), leading,
         at(p, first, col), leading, one, at(p, below, col), leading, 1, 1);
}

/* The thread that updates the next panel factors it at once, while the others go on. */
static void factor_together(void *job, int thread, int team)
{
    (void)thread, (void)team;
    enum { SHARES_PER_THREAD = 4, NARROWEST_SHARE = 64, WIDEST_SHARE = 512 };
    const panels *p = job;
    const int n = p->r->n, entered = lam_blas_enter(1);
#pragma omp single
    factor(p, 0);
    for (int first = 0, next = p->width; next < n; first = next, next += p->width) {
        const int rest = next + width_from(p, next, p->width);
        const int share = block_size((double)(n - rest) / (SHARES_PER_THREAD * p->threads),
                                     NARROWEST_SHARE, WIDEST_SHARE);
#pragma omp single nowait
        if (!lam_should_stop(p->watch, LAM_WORK_PER_LOOK)) {
            update(p, first, next, rest - next);
            factor(p, next);
        }
#pragma omp for schedule(dynamic)
        for (int col = rest; col < n; col += share)
            if (!lam_should_stop(p->watch, LAM_WORK_PER_LOOK))
                update(p, first, col, width_from(p, col, share));
    }
#pragma omp for schedule(dynamic) nowait
    for (int end = p->width; end < n; end += p->width)
        if (!lam_should_stop(p->watch, LAM_WORK_PER_LOOK))
            exchange_rows(p, end, n, end - p->width, p->width);
    lam_blas_leave(entered);
}

void lam_run_lu(const lam_lapack_call *call, char *tile, lam_handover *handover, char *workspace)
{
    (void)workspace;
    enum { NARROWEST = 48, WIDEST = 256 };
    const lam_routine *r = &call->routine;
    const int width = block_size(r->n / (12 * sqrt(call->threads)), NARROWEST, WIDEST);
    panels p = {
        r,          tile, call->threads == 1 ? r->n : width, call->threads, (int *)(handover + 1),
        call->watch};
    if (call->threads == 1)
        factor(&p, 0);
    else
        lam_run_threads(call->watch, call->threads, factor_together, &p);
}
