/* The LU factorization, a panel of columns at a time. */
#include <string.h>

#include "cpu/region/spread.h"

typedef struct panels {
    const lam_routine *r;
    char *tile;
    int width;
    int *pivots;      /* LAPACK's: rows of the whole matrix, from 1 */
    int first, share; /* the column of the panel in hand; the columns that a task updates */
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
            uint64_t x[2], y[2];
            __builtin_prefetch(other + pitch, 1);
            memcpy(x, own, size), memcpy(y, other, size);
            memcpy(own, y, size), memcpy(other, x, size);
        }
    }
}

static void exchange_rows(const panels *p, int first_row, int end_row, int col, int cols)
{
    switch (lam_entry_bytes(p->r)) {
    case 4: exchange_entries(p, first_row, end_row, col, cols, 4); break;
    case 8: exchange_entries(p, first_row, end_row, col, cols, 8); break;
    default: exchange_entries(p, first_row, end_row, col, cols, 16);
    }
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

/* The first task updates the next panel and factors it at once, while the others go on. */
static void update_share(const void *job, int index)
{
    const panels *p = job;
    const int next = p->first + p->width, col = next + p->width + (index - 1) * p->share;
    if (index > 0) {
        update(p, p->first, col, width_from(p, col, p->share));
        return;
    }
    update(p, p->first, next, width_from(p, next, p->width));
    factor(p, next);
}

/* A panel's rows follow the pivots of the panels after it. */
static void catch_up(const void *job, int panel)
{
    const panels *p = job;
    exchange_rows(p, (panel + 1) * p->width, p->r->n, panel * p->width, p->width);
}

void lam_run_lu(const lam_lapack_call *call, char *tile, lam_handover *handover, char *workspace)
{
    (void)workspace;
    enum { NARROWEST = 48, WIDEST = 256 };
    enum { SHARES_PER_THREAD = 4, NARROWEST_SHARE = 64, WIDEST_SHARE = 512 };
    const int n = call->routine.n, threads = call->threads;
    const int width = threads == 1 ? n : block_size(n / (12 * sqrt(threads)), NARROWEST, WIDEST);
    panels p = {&call->routine, tile, width, .pivots = (int *)(handover + 1)};
    factor(&p, 0);
    for (; p.first + width < n; p.first += width) {
        const int64_t rest = lam_max(n - p.first - 2 * width, 0);
        p.share =
            block_size((double)rest / (SHARES_PER_THREAD * threads), NARROWEST_SHARE, WIDEST_SHARE);
        lam_spread(call, 1 + (int)lam_ceil_div(rest, p.share), update_share, &p);
    }
    if (n > width) lam_spread(call, (n - 1) / width, catch_up, &p);
}
