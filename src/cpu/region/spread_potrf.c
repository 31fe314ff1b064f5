/* The Cholesky factorization. */
#include "cpu/region/spread.h"

/* The lower triangle in square blocks, whichever way it is stored. */
typedef struct blocks {
    const lam_routine *r;
    char *tile;
    int side;
    bool transposed;
    const int *leading;
    int *info;
    int k, left; /* the column of blocks in hand, and how many follow it */
} blocks;

static char *block_at(const blocks *b, int64_t i, int64_t j)
{
    return entry_at(b->r, b->tile, b->r->results, (b->transposed ? j : i) * b->side,
                    (b->transposed ? i : j) * b->side);
}

static int extent_of(const blocks *b, int i)
{
    return (int)lam_min(b->side, b->r->n - (int64_t)i * b->side);
}

/* Gives LAPACK's info, for the whole matrix. */
static int factor(const blocks *b, int k)
{
    const int n = extent_of(b, k);
    int info;
    CALL(b->r, potrf, b->transposed ? "U" : "L", &n, block_at(b, k, k), b->leading, &info, 1);
    return info > 0 ? k * b->side + info : info;
}

static void solve(const blocks *b, int i, int k)
{
    const int rows = extent_of(b, i);
    const bool t = b->transposed;
    CALL(b->r, trsm, t ? "L" : "R", t ? "U" : "L", "C", "N", t ? &b->side : &rows,
         t ? &rows : &b->side, constant_of(b->r, 1), block_at(b, k, k), b->leading,
         block_at(b, i, k), b->leading, 1, 1, 1, 1);
}

static void update(const blocks *b, int i, int j, int k)
{
    const bool t = b->transposed;
    const int first = t ? j : i, second = t ? i : j, m = extent_of(b, first),
              n = extent_of(b, second);
    const void *minus_one = constant_of(b->r, -1), *one = constant_of(b->r, 1);
    if (i == j)
        CALL_EITHER(b->r, syrk, herk, t ? "U" : "L", t ? "C" : "N", &n, &b->side, minus_one,
                    block_at(b, i, k), b->leading, one, block_at(b, i, i), b->leading, 1, 1);
    else
        CALL(b->r, gemm, t ? "C" : "N", t ? "N" : "C", &m, &n, &b->side, minus_one,
             block_at(b, first, k), b->leading, block_at(b, second, k), b->leading, one,
             block_at(b, i, j), b->leading, 1, 1);
}

static void solve_below(const void *job, int index)
{
    const blocks *b = job;
    solve(b, b->k + 1 + index, b->k);
}

/* The thread that updates the next diagonal block factors it at once, while the others go on. */
static void update_rest(const void *job, int index)
{
    const blocks *b = job;
    const int i = b->k + 1 + index % b->left, j = b->k + 1 + index / b->left;
    if (i >= j) update(b, i, j, b->k);
    if (index == 0) *b->info = factor(b, b->k + 1);
}

void lam_run_potrf(const lam_lapack_call *call, char *tile, lam_handover *handover, char *workspace)
{
    (void)workspace;
    enum { SMALLEST_SIDE = 96, LARGEST_SIDE = 320 };
    const lam_routine *r = &call->routine;
    const int side = block_size(r->n / (5 * sqrt(call->threads)), SMALLEST_SIDE, LARGEST_SIDE);
    blocks b = {r,
                tile,
                call->threads == 1 ? r->n : side,
                r->results[0].transposed,
                &r->results[0].leading,
                .info = &handover->info};
    handover->info = factor(&b, 0);
    for (; (b.k + 1) * (int64_t)b.side < r->n && handover->info == 0; b.k++) {
        b.left = (r->n - 1) / b.side - b.k;
        lam_spread(call, b.left, solve_below, &b);
        lam_spread(call, b.left * b.left, update_rest, &b);
    }
}
