/* Random batches through each factorization and solve, judged by their residuals. */
#include <float.h>

#include "samples.h"

typedef struct batch {
    lam_context *ctx;
    lam_dtype dtype;
    int64_t count, m, n;
    sample held[4];
    int n_held;
} batch;

/* A factor of a product: a sample's matrices, or the identity if it is NULL. */
typedef struct factor {
    const sample *s;
    bool transposed;
} factor;

static const sample *hold(batch *b, sample s)
{
    b->held[b->n_held] = s;
    return &b->held[b->n_held++];
}

static const sample *matrices(batch *b, int64_t rows, int64_t cols)
{
    const sample *s = hold(b, SAMPLE(b->dtype, b->count, rows, cols));
    for (int64_t i = elements_of(&s->tensor); i--;) set_nth(s, i, uniform());
    return s;
}

static double entry(factor f, int64_t item, int64_t i, int64_t j)
{
    if (!f.s) return i == j;
    const int64_t *strides = f.s->tensor.strides;
    return creal(read_at(&f.s->tensor, item * strides[0] + i * strides[1 + f.transposed] +
                                           j * strides[2 - f.transposed]));
}

/* Symmetric, and with a diagonal that dominates. */
static const sample *definite_matrices(batch *b)
{
    const int64_t n = b->m;
    const sample *s = matrices(b, n, n);
    for (int64_t at = 0; at < b->count * n * n; at++) {
        const int64_t i = at / n % n, j = at % n;
        if (i <= j)
            set_nth(s, at, entry((factor){s, true}, at / n / n, i, j) + (i == j) * ((double)n + 1));
    }
    return s;
}

/* Whether x diag(w) y is `want`, by LAPACK's measure. w may be NULL. */
static bool multiply_to(const batch *b, factor x, const sample *w, factor y, const sample *want)
{
    const int64_t *shape = x.s->tensor.shape, rows = shape[1 + x.transposed],
                  depth = shape[2 - x.transposed], cols = y.s->tensor.shape[2 - y.transposed];
    const double eps = b->dtype == LAM_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    for (int64_t item = 0; item < b->count; item++) {
        double error = 0, size = 0;
        for (int64_t at = 0; at < rows * cols; at++) {
            double residual = entry((factor){want, false}, item, at / cols, at % cols);
            for (int64_t k = 0; k < depth; k++) {
                const double term = entry(x, item, at / cols, k) * entry(y, item, k, at % cols) *
                                    (w ? nth_of(w, item * depth + k) : 1);
                residual -= term;
                size += fabs(term);
            }
            error += fabs(residual);
        }
        if (!(error <= 30 * (double)depth * eps * size)) return false;
    }
    return true;
}

#define AS_IS(s) ((factor){s, false})
#define TRANSPOSED(s) ((factor){s, true})

static bool cholesky(batch *b)
{
    const sample *a = definite_matrices(b), *l = matrices(b, b->m, b->m);
    return lam_potrf(b->ctx, &a->tensor, &l->tensor, NULL, LAM_CHECK) == LAM_OK &&
           multiply_to(b, AS_IS(l), NULL, TRANSPOSED(l), a);
}

static bool solve(batch *b)
{
    const sample *a = matrices(b, b->m, b->m), *y = matrices(b, b->m, b->n),
                 *x = matrices(b, b->m, b->n);
    return lam_solve(b->ctx, &a->tensor, &y->tensor, &x->tensor, NULL, LAM_CHECK) == LAM_OK &&
           multiply_to(b, AS_IS(a), NULL, AS_IS(x), y);
}

static bool inverse_from_factor(batch *b)
{
    const sample *a = definite_matrices(b), *x = matrices(b, b->m, b->m);
    return lam_potrf(b->ctx, &a->tensor, &x->tensor, NULL, LAM_CHECK) == LAM_OK &&
           lam_potri(b->ctx, &x->tensor, &x->tensor, NULL, LAM_CHECK) == LAM_OK &&
           multiply_to(b, AS_IS(a), NULL, AS_IS(x), NULL);
}

static bool qr(batch *b)
{
    const int64_t k = b->m < b->n ? b->m : b->n;
    const sample *a = matrices(b, b->m, b->n), *q = matrices(b, b->m, k), *r = matrices(b, k, b->n);
    return lam_qr(b->ctx, &a->tensor, &q->tensor, &r->tensor, NULL, LAM_CHECK) == LAM_OK &&
           multiply_to(b, AS_IS(q), NULL, AS_IS(r), a) &&
           multiply_to(b, TRANSPOSED(q), NULL, AS_IS(q), NULL);
}

static bool eigh(batch *b)
{
    const sample *a = definite_matrices(b), *v = matrices(b, b->m, b->m),
                 *w = hold(b, SAMPLE(b->dtype, b->count, b->m));
    return lam_eigh(b->ctx, &a->tensor, &w->tensor, &v->tensor, NULL, LAM_CHECK) == LAM_OK &&
           multiply_to(b, AS_IS(v), w, TRANSPOSED(v), a) &&
           multiply_to(b, TRANSPOSED(v), NULL, AS_IS(v), NULL);
}

static bool svd(batch *b)
{
    const int64_t k = b->m < b->n ? b->m : b->n;
    const sample *a = matrices(b, b->m, b->n), *u = matrices(b, b->m, k),
                 *vh = matrices(b, k, b->n), *s = hold(b, SAMPLE(b->dtype, b->count, k));
    return lam_svd(b->ctx, &a->tensor, &u->tensor, &s->tensor, &vh->tensor, NULL, LAM_CHECK) ==
               LAM_OK &&
           multiply_to(b, AS_IS(u), s, AS_IS(vh), a) &&
           multiply_to(b, TRANSPOSED(u), NULL, AS_IS(u), NULL);
}

static bool square_root(batch *b)
{
    const sample *a = definite_matrices(b), *x = matrices(b, b->m, b->m);
    return lam_sqrtm(b->ctx, &a->tensor, &x->tensor, NULL, LAM_CHECK) == LAM_OK &&
           multiply_to(b, AS_IS(x), NULL, AS_IS(x), a);
}

static bool small_product(batch *b)
{
    const sample *x = matrices(b, b->m, b->n), *gram = matrices(b, b->m, b->m);
    return lam_syrk(b->ctx, 1, &x->tensor, &gram->tensor, 0) == LAM_OK &&
           multiply_to(b, AS_IS(x), NULL, TRANSPOSED(x), gram);
}

static bool has_small_residuals(lam_context *ctx)
{
    static bool (*const checks[])(batch *) = {cholesky, solve, inverse_from_factor, qr,
                                              eigh,     svd,   square_root,         small_product};
    static const int64_t sides[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33};
    static const int64_t counts[] = {1, 2, 3, 4, 7, 8, 9, 16, 17, 32, 35, 64, 203};
    batch b = {.ctx = ctx, .dtype = below(2) ? LAM_FLOAT32 : LAM_FLOAT64};
    b.m = ONE_OF(sides);
    b.n = ONE_OF(sides);
    do b.count = ONE_OF(counts);
    while (b.count * b.m * b.m * (b.m + b.n) > 1 << 17);
    const bool holds = ONE_OF(checks)(&b);
    free_samples(b.n_held, b.held);
    return holds;
}

int main(void)
{
    return run_cases(400, has_small_residuals);
}
